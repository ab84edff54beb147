"""From a dataset's labels to a model's outputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from classguard.data.classes import Classes
from classguard.data.labels import BLANKS, NO_FINDING, UNLABELLED, Labels, plain
from classguard.data.settings import DataSettings
from classguard.data.tables import read_rows
from classguard.errors import InputError, listing
from classguard.files import existing
from classguard.imagenet import preset_classes

UNKNOWN = ("unknown", "none")  # as a label of the data, unless the model has such a class
HEALTHY = (NO_FINDING, "no findings", "normal", "none", "healthy")


@dataclass(frozen=True)
class LabelMap:
    classes: Classes  # the model's
    outputs: tuple[int, ...]  # by dataset label; UNLABELLED for one that the model lacks
    how: str = ""  # in words, for the user
    subset: tuple[int, ...] | None = None  # the outputs that take part, if not all
    members: tuple[tuple[int, ...], ...] = ()  # by dataset label, every output that it stands for
    other: int | None = None  # a multi-label model's added class: no protected finding

    def __post_init__(self) -> None:
        if not self.members:
            alone = tuple(() if at in (UNLABELLED, self.other) else (at,) for at in self.outputs)
            object.__setattr__(self, "members", alone)

    def output(self, label: int) -> int:
        if label >= len(self.outputs):
            raise InputError(
                f"The data has a label {label} but the model has "
                f"{self.other or len(self.classes.names)} outputs, counted from 0; check that "
                "they belong together, or give --label-map."
            )
        return UNLABELLED if label == UNLABELLED else self.outputs[label]

    def preferring(self, protected: Collection[int]) -> "LabelMap":
        """The map in which every image with a protected finding is of a protected class."""

        def choose(members: tuple[int, ...], otherwise: int) -> int:
            inside = self._inside(members)
            if not inside:
                return otherwise
            unprotected = inside[0] if self.other is None else self.other
            return next((at for at in inside if at in protected), unprotected)

        return replace(self, outputs=tuple(map(choose, self.members, self.outputs)))

    def within(self, subset: tuple[int, ...]) -> "LabelMap":
        """The map that keeps every image with a finding in the subset."""
        kept = replace(self, subset=subset)
        pairs = zip(self.members, self.outputs, strict=True)
        return replace(kept, outputs=tuple((*kept._inside(each), at)[0] for each, at in pairs))

    def _inside(self, members: tuple[int, ...]) -> list[int]:
        return [at for at in members if self.subset is None or at in self.subset]


def map_labels(
    labels: Labels,
    classes: Classes | None,
    count: int,
    settings: DataSettings,
    multi_label: bool = False,
) -> LabelMap:
    """`classes` are the names of the model's `count` outputs, if it has any.

    A multi-label model gets one more class, for the images without a protected finding.
    """
    if classes is not None and len(classes.names) != count:
        raise InputError(
            f"There are {len(classes.names):,} class names but the model has {count:,} outputs; "
            "give one name for each."
        )
    chosen = label_pairs(settings)
    single = Labels(None, labels.findings, labels.ordered) if labels.members else labels
    mapping = _matched(single, classes, count, bool(chosen))
    if multi_label:
        mapping = _with_other(mapping, label_names(single, mapping))
    mapping = _with_choices(mapping, single, chosen)
    if labels.members:
        mapping = _combined(mapping, labels.members)
    if labels.values is not None:
        mapping.output(int(labels.values.max()))
    subset = settings.subset or (preset_classes(settings.preset)[0] if settings.preset else None)
    if subset is None:
        return mapping
    if settings.preset and mapping.classes.find(str(subset[0])) is None:
        raise InputError(f"The preset {settings.preset} needs a model with ImageNet's classes.")
    if len(outputs := mapping.classes.select([*subset, count] if multi_label else subset)) < 2:
        raise InputError("--subset needs at least two classes to choose between; add one.")
    return mapping.within(outputs)


def _with_other(mapping: LabelMap, names: Sequence[str]) -> LabelMap:
    own, other = mapping.classes, len(mapping.classes.names)
    name = "other"
    while plain(name) in map(plain, own.names):
        name += " (no protected finding)"
    outputs = tuple(
        other if at == UNLABELLED and plain(label) not in (*BLANKS, "unknown") else at
        for label, at in zip(names, mapping.outputs, strict=True)
    )
    return replace(
        mapping, classes=Classes((*own.names, name), own.aliases), outputs=outputs, other=other
    )


def _combined(mapping: LabelMap, combinations: Sequence[Sequence[int]]) -> LabelMap:
    healthy = [at for at, name in enumerate(mapping.classes.names) if plain(name) in HEALTHY]
    nothing = healthy if len(healthy) == 1 and mapping.other is None else []
    nothing = nothing if mapping.other is None else [mapping.other]
    found = [[mapping.outputs[at] for at in each] or nothing for each in combinations]
    members = [tuple(sorted(set(each) - {UNLABELLED, mapping.other})) for each in found]
    outputs = [
        each[0] if each else max(every, default=UNLABELLED)
        for each, every in zip(members, found, strict=True)
    ]
    return replace(mapping, outputs=tuple(outputs), members=tuple(members))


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
    return replace(mapping, outputs=tuple(outputs), members=(), how="Labels follow the label map.")


def label_pairs(settings: DataSettings) -> dict[str, int | str]:
    """The user's own choices of a class for a label."""
    if not isinstance(given := settings.label_map, str):
        return given or {}
    return {row[0]: [*row, ""][1] for row in read_rows(existing(given, "label map"))}
