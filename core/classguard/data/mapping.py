"""From a dataset's labels to a model's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from classguard.data.classes import Classes
from classguard.data.labels import BLANKS, UNLABELLED, Labels, plain
from classguard.data.settings import DataSettings
from classguard.data.tables import read_rows
from classguard.errors import InputError, listing
from classguard.files import existing
from classguard.imagenet import preset_classes

UNKNOWN = ("unknown", "none")  # as a label of the data, unless the model has such a class


@dataclass(frozen=True)
class LabelMap:
    classes: Classes  # the model's
    outputs: tuple[int, ...]  # by dataset label; UNLABELLED for one that the model lacks
    how: str = ""  # in words, for the user
    subset: tuple[int, ...] | None = None  # the outputs that take part, if not all

    def output(self, label: int) -> int:
        if label >= len(self.outputs):
            raise InputError(
                f"The data has a label {label} but the model has {len(self.classes.names)} "
                "outputs, counted from 0; check that they belong together, or give --label-map."
            )
        return UNLABELLED if label == UNLABELLED else self.outputs[label]


def map_labels(
    labels: Labels, classes: Classes | None, count: int, settings: DataSettings
) -> LabelMap:
    """`classes` are the names of the model's `count` outputs, if it has any."""
    if classes is not None and len(classes.names) != count:
        raise InputError(
            f"There are {len(classes.names):,} class names but the model has {count:,} outputs; "
            "give one name for each."
        )
    chosen = label_pairs(settings)
    mapping = _with_choices(_matched(labels, classes, count, bool(chosen)), labels, chosen)
    if labels.values is not None:
        mapping.output(int(labels.values.max()))
    subset = settings.subset or (preset_classes(settings.preset)[0] if settings.preset else None)
    if subset is None:
        return mapping
    if settings.preset and mapping.classes.find(str(subset[0])) is None:
        raise InputError(f"The preset {settings.preset} needs a model with ImageNet's classes.")
    if len(outputs := mapping.classes.select(subset)) < 2:
        raise InputError("--subset needs at least two classes to choose between; add one.")
    return replace(mapping, subset=outputs)


def label_names(labels: Labels, mapping: LabelMap) -> tuple[str, ...]:
    return labels.classes or tuple(map(str, range(len(mapping.outputs))))


def _matched(labels: Labels, classes: Classes | None, count: int, may_fail: bool) -> LabelMap:
    """By name where the model has names, and otherwise by number or position."""
    numbers = tuple(range(count))
    named = classes or Classes(tuple(map(str, numbers)))
    if (names := labels.classes) is None:
        return LabelMap(named, numbers, "Labels are taken as output numbers.")
    real = [name for name in names if plain(name) not in (*BLANKS, *UNKNOWN)]
    real = list(names) if len(names) == count else real
    numbered = all(name.isdecimal() and int(name) < count for name in real)
    if classes is None and len(real) == count and (labels.ordered or not numbered):
        named = Classes(tuple(real))
        how = f"The model names no classes, so its outputs are taken to be {listing(real, 4)}."
    else:
        how = f"Labels are matched to the model's classes by {'number' if numbered else 'name'}."
    found = [named.find(name) for name in names]
    if numbered and any(named.find(name) is None for name in real):
        found = [int(name) if name in real else None for name in names]
    if real and not may_fail and all(output is None for output in found):
        theirs = f"model's ({listing(named.names, 4)})" if classes else f"{count} unnamed outputs"
        raise InputError(
            f"The data's {len(real)} classes ({listing(real, 4)}) do not match the {theirs}; "
            "give --class-names or --label-map."
        )
    return LabelMap(named, tuple(UNLABELLED if at is None else at for at in found), how)


def _with_choices(mapping: LabelMap, labels: Labels, chosen: Mapping[str, int | str]) -> LabelMap:
    if not chosen:
        return mapping
    outputs = list(mapping.outputs)
    if labels.classes is None and labels.values is not None:  # numbers past the model's own
        outputs += [UNLABELLED] * (int(labels.values.max()) + 1 - len(outputs))
    own = Classes(labels.classes or tuple(map(str, range(len(outputs)))))
    # The other entries are headings, or labels that this dataset happens not to have.
    places = {place: to for label, to in chosen.items() if (place := own.find(label)) is not None}
    if not places:
        raise InputError("The label map names no label of the data; put those in its first column.")
    for place, target in places.items():
        outputs[place] = next(iter(mapping.classes.select([target])), UNLABELLED)
    return replace(mapping, outputs=tuple(outputs), how="Labels follow the label map.")


def label_pairs(settings: DataSettings) -> dict[str, int | str]:
    """The user's own choices of a class for a label."""
    if not isinstance(given := settings.label_map, str):
        return given or {}
    return {row[0]: [*row, ""][1] for row in read_rows(existing(given, "label map"))}
