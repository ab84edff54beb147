"""Certified accuracy against the radius: the curves, their envelope, and the table of both."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from classguard.bounds.settings import METHOD_NAMES
from classguard.epsilons import NORM_SYMBOLS, format_eps
from classguard.errors import counted
from classguard.protection.curves import share_reaching
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.smoothed import SmoothedRule
from classguard.reports.table import DASH
from classguard.runs.info import RunInfo

Kind = Literal["smoothed", "envelope", "bound", "search"]

MOST_COLUMNS = 7  # of figures, across a page


@dataclass(frozen=True)
class Series:
    title: str
    kind: Kind
    values: NDArray[np.float64]  # a share at each ε; NaN if no image counts yet
    sigma: float = 0.0


def about_protection(info: RunInfo) -> list[bool]:
    """Which charts the run has: of the class (False), of the protected set (True), or both."""
    settings = info.settings
    if info.protected is None:
        return [False] if settings.sigma or settings.method else []
    return [True] * bool(settings.method or settings.smooths_radii) + [False] * bool(settings.sigma)


def chart_title(info: RunInfo, protection: bool) -> str:
    if protection:
        images = "Other images" if info.labelled else "Images"
        return f"{images} certified clear of the protected set"
    return "Certified accuracy" if info.labelled else "Images certified"


def chart_epsilons(listed: tuple[float, ...]) -> NDArray[np.float64]:
    return np.union1d(np.linspace(0, 1.15 * listed[-1], 231), listed)


def series(
    info: RunInfo, records: Records, attack: int, protection: bool, epsilons: NDArray[np.float64]
) -> list[Series]:
    """An image counts at an ε if its prediction is right and holds within that radius.

    For `protection`, only the images outside the protected set count, and any prediction outside
    it is right. A radius of 0 gives each classifier's plain accuracy.
    """
    protected, label = info.protected or (), records.label
    counts = (label != NO_CLASS) | (not info.labelled)
    counts &= ~(protection & np.isin(label, protected))
    weights = info.search_rule.weights(records) * counts

    def share(predictions: NDArray[np.int64], radii: NDArray[np.float64]) -> NDArray[np.float64]:
        same = (predictions == label) | (not info.labelled)
        right = ~np.isin(predictions, protected) if protection else same
        proved = np.where(right & (predictions != NO_CLASS), np.nan_to_num(radii), np.nan)
        return share_reaching(proved, epsilons, weights)

    def smoothed(rule: SmoothedRule) -> Series:
        radii = (records.clearance if protection else records.class_radius)[:, attack, rule.place]
        values = share(rule.predictions(records)[:, attack], radii / rule.stretch)
        return Series(f"Smoothed, σ = {format_eps(rule.sigma)}", "smoothed", values, rule.sigma)

    found = [smoothed(rule) for rule in info.smoothed_rules]
    if len(found) > 1:
        found.append(Series("Best σ", "envelope", np.max([each.values for each in found], 0)))
    if protection == bool(protected):  # the model's own evidence is about the run's targets
        predictions, failed = records.prediction[:, attack], records.failed[:, attack].any(1)
        if method := info.settings.method:
            values = share(predictions, info.search_rule.radii(records)[:, attack])
            found.append(Series(f"Model, {METHOD_NAMES[method]}", "bound", values))
        if info.settings.searching and (not failed.all() or not len(records)):
            # A failed search refutes nothing, so the curve stays an upper bound.
            values = share(predictions, np.nextafter(records.nearest[:, attack], 0))
            values[epsilons > info.settings.epsilons[-1]] = np.nan
            found.append(Series("Model under attack (no proof)", "search", values))
    return found


def certified_table(
    info: RunInfo, records: Records, attack: int, protection: bool
) -> tuple[list[str], list[list[str]]]:
    """Headings and rows, in percent. The envelope has its σ's plain accuracy in brackets."""
    proves = info.settings.smooths_radii or info.settings.method
    epsilons = np.array([0, *(info.settings.epsilons if proves else ())])
    found = series(info, records, attack, protection, epsilons)
    smoothed = np.array([each.values for each in found if each.kind == "smoothed"])

    def cell(each: Series, column: int) -> str:
        if np.isnan(value := each.values[column]):
            return DASH
        if each.kind == "envelope" and column and value:
            return f"({100 * smoothed[smoothed[:, column].argmax(), 0]:.1f}) {100 * value:.1f}"
        return f"{100 * value:.1f}"

    settings = info.settings
    headings = [f"{NORM_SYMBOLS[settings.norm]} radius", *map(settings.eps_text, epsilons)]
    rows = [[each.title, *(cell(each, at) for at in range(len(epsilons)))] for each in found]
    return headings, rows


def in_parts(
    headings: list[str], rows: list[list[str]]
) -> Iterator[tuple[list[str], list[list[str]]]]:
    """A `certified_table` as several that each fit a page, all with its first column."""
    figures = np.arange(1, len(headings))
    for part in np.array_split(figures, math.ceil(len(figures) / MOST_COLUMNS)):
        first, *rest = ([line[at] for at in (0, *part)] for line in (headings, *rows))
        yield first, rest


def guarantees(info: RunInfo, records: Records) -> list[str]:
    """What the run's certificates are about, and what they cost."""
    settings, found = info.settings, []
    if settings.sigma:
        voted = records.draws > 0
        found.append(
            "A smoothing certificate is about the smoothed classifier, not the model itself, and "
            f"is wrong with probability at most {settings.alpha:g}."
        )
        if voted.any():
            abstained = (records.voted[voted] == NO_CLASS).mean()
            spent = settings.selection * info.procedures[0].selects + records.draws[voted].mean()
            found.append(
                f"It took {spent:,.0f} samples an image, and abstained on {abstained:.1%}."
            )
        if capped := int(at_the_cap(info, records).any((1, 2)).sum()):
            found.append(
                f"{counted(capped, 'image')} reached the cap that the samples set on a radius."
            )
        if settings.smooths_radii and not settings.fixed:
            found.append(
                "Sampling stops once the listed radii are decided, so it understates those between."
            )
    if settings.method:
        found.append(f"Certificates by {METHOD_NAMES[settings.method]} are about the model itself.")
    if seconds := settings.branching_seconds:
        found.append(
            f"Branching had {seconds:g} s for each open image, and tried only the listed ε. It "
            f"went past CROWN on {counted(np.isfinite(records.branched).any(1).sum(), 'image')} "
            "and may do more or less on another machine."
        )
    return found


def at_the_cap(info: RunInfo, records: Records) -> NDArray[np.bool_]:
    """N × A × G: the vote was unanimous, so more samples might prove more."""
    return records.class_radius >= np.array([each.cap for each in info.procedures])
