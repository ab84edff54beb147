"""The settings of a whole run."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from classguard.attacks.settings import Attack, AttackSettings
from classguard.data.settings import DataSettings, SampleSettings
from classguard.errors import InputError
from classguard.files import existing
from classguard.models.settings import ModelSettings
from classguard.options import AnyCase, flag
from classguard.protection.settings import ProtectionSettings
from classguard.settings_file import read_settings
from classguard.sizes import DEFAULT_SIZES, checked_sizes, format_size

CHANGEABLE = ("model", "weights", "trust", "data", "labels", "device", "batch_size")
"""What may differ when a run is resumed."""


class SetupSettings(DataSettings, ModelSettings):
    """A model and its data, on a device."""

    device: Annotated[str, AnyCase] = Field(
        "auto", description="cpu, cuda, cuda:N or mps; auto takes CUDA, else MPS, else the CPU."
    )
    batch_size: int | None = Field(
        None, gt=0, description="Images per model step. [default: what suits the device]"
    )


class RunSettings(SampleSettings, AttackSettings, ProtectionSettings, SetupSettings):
    """Without `protect`, any change of class rejects. An empty one stands for the preset's."""

    seed: int = Field(
        0, ge=0, lt=2**63, description="Seeds the order of the images and the random starts."
    )
    storage: int = Field(
        500,
        ge=0,
        le=10**9,
        description="Megabytes of witnesses to keep; the rest are searched for again on demand.",
    )

    force: bool | None = Field(None, description="Run even if the check finds the set-up wrong.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.protect == () and self.preset is None:
            raise InputError("No class is protected; name at least one with --protect.")
        if self.protect is None and (self.threshold or self.stratify):
            raise InputError("--threshold and --stratify need a protected class; choose one.")
        if self.stratify and not self.limit:
            raise InputError("--stratify divides a sample; give its size with --limit.")
        if () in (self.eps, self.attack_eps):
            raise InputError("A list of ε is empty; give at least one size, such as 8/255.")
        if self.attack == "none" and self.attack_eps:
            raise InputError("--attack none takes no --attack-eps; drop one of the two.")
        if self.attack_goal == "hide" and self.protect is None:
            raise InputError("The goal 'hide' needs a protected class; choose another goal.")
        if self.attack is None and not self.attack_eps and self._describes_an_attack():
            raise InputError("The attack is described but not chosen; add --attack pgd or fgsm.")
        _ = self.sizes, self.attacks  # each refuses a size that makes no sense
        return self

    def _describes_an_attack(self) -> bool:
        names = AttackSettings.model_fields
        return any(getattr(self, name) != field.default for name, field in names.items())

    @classmethod
    def gather(
        cls, values: Mapping[str, Any], file: str | Path | None, protects: bool | None
    ) -> Self:
        """From flags or keywords, over those of a settings `file`.

        `protects` says whether the job has a protected set; with None, the settings say.
        """
        stored = {}
        if file is not None:
            names = cls.model_fields.keys() - {"trust"}
            stored = read_settings(existing(file, "settings file"), sorted(names))
        given = {name: value for name, value in values.items() if value is not None}
        merged = {"trust": None if "model" in given else False, "protect": (), **stored, **given}
        if protects is None:
            protects = merged["protect"] != () or bool(merged.get("preset"))
        return cls.parse(merged if protects else {**merged, "protect": None})

    @property
    def sizes(self) -> tuple[float, ...]:
        """The protection sizes, rising."""
        return checked_sizes(self.eps or DEFAULT_SIZES[self.norm], self.norm)

    @property
    def attacks(self) -> tuple[Attack, ...]:
        """The rows of the table, the clean one first."""
        name = self.attack or ("pgd" if self.attack_eps else "none")
        if name == "none":
            return (Attack(),)
        norm = self.attack_norm or self.norm
        sizes = self.attack_eps or (self.sizes if norm == self.norm else DEFAULT_SIZES[norm])
        steps = self.attack_steps if name == "pgd" else 1
        return Attack(), *(
            Attack(name=name, norm=norm, eps=eps, goal=self.attack_goal, steps=steps)
            for eps in checked_sizes([size for size in sizes if size], norm)
        )

    @property
    def costed(self) -> bool:
        return self.protect is None if self.cost is None else self.cost

    def command_line(self) -> str:
        """The command that makes the same run."""
        words = ["classguard", "reject" if self.protect is None else "protect"]
        for name, value in self.model_dump(exclude_defaults=True).items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [flag(name), as_text(name, value)]
        return shlex.join([*words, "--out", "run.cgrun"])


def as_text(name: str, value: Any) -> str:
    """A setting as it would be typed."""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, tuple):
        return "" if value is None else str(value)
    return ",".join(map(format_size if name.endswith("eps") else str, value))


DEMO_SETTINGS = RunSettings.parse(
    {
        "model": "demo:robust",
        "data": "demo:fashion-mnist",
        "protect": "coat",
        "attack_eps": "8/255,16/255",
        "attack_goal": "hide",
    }
)
