"""What a run is about: everything in its file but the per-image records."""

import math
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, get_args

from pydantic import BaseModel, Field, FiniteFloat

from classguard.epsilons import NormName, diameter
from classguard.errors import InputError, listing
from classguard.frames import Frame
from classguard.models.settings import Guidance, Precision
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import RuleName, rule_class
from classguard.protection.rules.base import Rule
from classguard.protection.rules.smoothed import SmoothedRule
from classguard.protection.rules.views import VIEW_COUNT, ViewsRule
from classguard.runs.settings import RunSettings
from classguard.smoothing.certificates import Procedure

Behaviour = dict[float, list[list[FiniteFloat]]]
"""Logits on the reference patterns, by σ of the denoiser in front. 0 is the model alone."""

WARNING = "Warning: "
REMEDIES = {
    "search": " Run it again without `search='none'`.",
    "views": " Run it again with `views=True`.",
}


def _versions() -> dict[str, str]:
    packages = ("classguard", "torch", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


class RunInfo(BaseModel, frozen=True):
    settings: RunSettings  # with every choice that set-up made written in
    model_name: str
    model_digest: str
    denoiser_name: str | None = None
    denoiser_digest: str | None = None
    data_name: str
    data_digest: str
    class_names: tuple[str, ...]
    label_outputs: tuple[int, ...]  # the model output of each dataset label
    label_members: tuple[tuple[int, ...], ...] = ()  # all its outputs, if some label has several
    subset: tuple[int, ...] | None = None  # the outputs that take part, if not all
    protected: tuple[int, ...] | None
    strata: tuple[int, int] | None = None  # protected and other images behind a stratified sample
    protected_first: tuple[int, int] | None = None  # its own such counts, if those come early
    unseen: str | None = None  # a packed mask of the images that it may take, if training used some
    labelled: bool = True  # whether any image has a label
    erratic: bool = False  # the model gives one image different outputs, so no search counts
    misleading: bool = False  # its gradients are masked, so a search cannot clear an image
    # What guides its search; None if it took no gradient.
    gradients: Guidance | None = "own"
    added_epsilons: tuple[float, ...] = ()  # those of its ε that were added to suit the model
    shape: tuple[int, int, int]  # channels, height, width
    frame: Frame | None = None  # how an image is brought to that shape
    total: int  # images in the finished run
    device: str
    columns: tuple[str, ...] = ()  # of the data's list, which are stored for each image
    view_band: Annotated[FiniteFloat, Field(ge=0)] | None = None  # of the views rule, in log-odds
    # Format 1 has none of these four, and no appearance of its images.
    model_files: tuple[tuple[str, str], ...] = ()  # the name and the SHA-256 of each, as it ran
    behaviour: Behaviour | None = None
    search_version: int | None = None
    steered_in: Precision | None = None  # the precision of the search's gradients
    notes: tuple[str, ...] = ()
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=_versions)

    @property
    def model_title(self) -> str:
        """Its file's name, which tells two models of one architecture apart."""
        source = Path(self.settings.model)
        title = source.name if source.is_absolute() else self.model_name
        return f"{title} + {self.denoiser_name}" if self.denoiser_name else title

    @property
    def warnings(self) -> list[str]:
        """What the check warned of, or `force` overrode. It stays beside every result."""
        return [note for note in self.notes if note.startswith(WARNING)]

    @property
    def gain(self) -> str:
        """What a curve's `recall` stands for."""
        return "Recall" if self.protected else "Errors caught"

    def initial_level(self, rule: Rule) -> float:
        """Where the slider and a report start: the middle of the levels that suit the model."""
        listed = rule.scale.listed
        return listed[2 if self.added_epsilons and rule.scale.norm else len(listed) // 2]

    @property
    def limit_epsilons(self) -> tuple[float, ...]:
        """The ε for CI limits. A weaker model must not pass because smaller ones were added."""
        return tuple(eps for eps in self.settings.epsilons if eps not in self.added_epsilons)

    @property
    def _about(
        self,
    ) -> tuple[tuple[int, ...] | None, tuple[float, ...], tuple[int, int] | None, NormName]:
        strata = self.strata or self.protected_first
        return self.protected, self.settings.epsilons, strata, self.settings.norm

    def build_rule(self, name: RuleName) -> Rule:
        """For the model itself, whether or not the run has the evidence for it."""
        if name == "views":
            return ViewsRule(*self._about, band=self.view_band or 0)
        return rule_class(name)(*self._about, self.settings.search == "published")

    @property
    def search_rule(self) -> Rule:
        return self.build_rule("search")

    @property
    def smoothed_rules(self) -> list[SmoothedRule]:
        return [
            SmoothedRule(*self._about, sigma=sigma, place=place, stretch=self._stretch)
            for place, sigma in enumerate(self.settings.sigmas)
        ]

    @property
    def rules(self) -> list[Rule]:
        """Every rule that the run has the evidence for."""
        settings = self.settings
        has = {"search": settings.searching, "strict": settings.method, "views": settings.views}
        rules = [self.build_rule(name) for name in get_args(RuleName) if has.get(name, True)]
        smoothed = self.smoothed_rules if settings.smooths_radii else []
        return [*rules[: settings.searching], *smoothed, *rules[settings.searching :]]

    def rules_named(self, name: str | None = None, sigma: float | None = None) -> list[Rule]:
        """By default, those of the run's own choice. A σ of 0 is the model itself."""
        settings = self.settings
        plain = "search" if settings.searching else "strict" if settings.method else "threshold"
        own = settings.rule or ("strict" if settings.smooths_radii else plain)
        name = name or (own if sigma is None else "strict" if sigma else plain)
        named = [rule for rule in self.rules if rule.name == name.lower()]
        found = [rule for rule in named if sigma in (None, rule.sigma) or rule.needs == "logits"]
        if not found:
            remedy = REMEDIES.get(name.lower(), "") if sigma is None else ""
            raise InputError(f"This run has no such rule; it has: {listing(self.rules)}.{remedy}")
        return found

    @property
    def rule(self) -> Rule:
        return self.rules_named()[0]

    @property
    def procedures(self) -> list[Procedure]:
        """How each σ is certified."""
        settings = self.settings
        radii = tuple(self._stretch * eps for eps in settings.epsilons)
        pooled = bool(settings.multi_label)
        about = settings.samples, settings.alpha, settings.form, bool(settings.fixed), radii
        return [
            Procedure(sigma, *about, self.protected or (), settings.selection, pooled)
            for sigma in settings.sigmas
        ]

    @property
    def _stretch(self) -> float:
        """The ℓ2 radius of a ball that contains the unit ball of the run's norm."""
        return diameter("l2", math.prod(self.shape)) if self.settings.norm == "linf" else 1.0

    def settle_protected(self, records: Records) -> None:
        """An image that is predicted protected is its own witness, with no search."""
        inside = self.search_rule.predicted_protected(records)
        records.distance[inside], records.failed[inside] = 0, False

    def class_name(self, output: int) -> str:
        return "–" if output == NO_CLASS else self.class_names[output]

    def blank_records(self, images: int) -> Records:
        settings = self.settings
        attacks, epsilons = len(settings.attacks), len(settings.epsilons)
        sigmas, views = len(settings.sigmas), (VIEW_COUNT - 1) * bool(settings.views)
        return Records.blank(images, attacks, settings.searches, epsilons, sigmas, views)
