"""What a run is about: everything in its file but the per-image records."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

from pydantic import BaseModel, Field

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import SearchRule
from classguard.runs.settings import RunSettings


def _versions() -> dict[str, str]:
    packages = ("classguard", "torch", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


class RunInfo(BaseModel, frozen=True):
    settings: RunSettings  # with every choice that set-up made written in
    model_name: str
    model_digest: str
    data_name: str
    data_digest: str
    class_names: tuple[str, ...]
    label_outputs: tuple[int, ...]  # the model output of each dataset label
    subset: tuple[int, ...] | None = None  # the outputs that take part, if not all
    protected: tuple[int, ...] | None
    strata: tuple[int, int] | None = None  # protected and other images behind a stratified sample
    labelled: bool = True  # whether any image has a label
    erratic: bool = False  # the model gives one image different outputs, so no search counts
    shape: tuple[int, int, int]  # channels, height, width
    total: int  # images in the finished run
    device: str
    notes: tuple[str, ...] = ()
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=_versions)

    @property
    def rule(self) -> SearchRule:
        snaps = self.settings.search == "published"
        return SearchRule(self.protected, self.settings.sizes, snaps, self.strata)

    @property
    def search_sizes(self) -> tuple[float, ...]:
        """The ε of each search made per image. 0 stands for one that serves every ε."""
        return self.rule.sizes if self.rule.snaps else (0.0,)

    def class_name(self, output: int) -> str:
        return "–" if output == NO_CLASS else self.class_names[output]

    def blank_records(self, images: int) -> Records:
        attacks, sizes = self.settings.attacks, self.settings.sizes
        return Records.blank(images, len(attacks), len(self.search_sizes), len(sizes))
