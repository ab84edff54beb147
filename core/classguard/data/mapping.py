"""From a dataset's labels to a model's outputs."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product

from classguard.data.classes import LARGEST_LIST, Classes
from classguard.data.labels import BLANKS, HEALTHY, UNLABELLED, Labels, plain
from classguard.data.matching import Match, healthy_output, match_labels, resembles
from classguard.data.settings import DataSettings
from classguard.data.tables import read_rows
from classguard.errors import InputError, listing
from classguard.files import existing, read_lines, reading
from classguard.imagenet import preset_classes

NOT_KNOWN = (*BLANKS, "unknown")  # labels that do not say that an image is free of a finding


@dataclass(frozen=True)
class LabelMap:
    classes: Classes  # the model's
    outputs: tuple[int, ...]  # by dataset label; UNLABELLED for one that the model lacks
    how: str = ""  # in words, for the user
    subset: tuple[int, ...] | None = None  # the outputs that take part, if not all
    members: tuple[tuple[int, ...], ...] = ()  # by dataset label, every output that it stands for
    other: int | None = None  # a multi-label model's added class: no protected finding
    # The findings that the model has no class for, each with the dataset labels that hold it.
    unmatched: Mapping[str, Sequence[int]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if not self.members:
            alone = tuple(() if at in (UNLABELLED, self.other) else (at,) for at in self.outputs)
            object.__setattr__(self, "members", alone)

    def output(self, label: int) -> int:
        if label >= len(self.outputs):
            raise InputError(
                f"The data has a label {label} but the model has "
                f"{self.other or len(self.classes.names)} outputs, counted from 0; check that "
                "they belong together, or give `label_map`."
            )
        return UNLABELLED if label == UNLABELLED else self.outputs[label]

    def preferring(self, protected: Collection[int]) -> "LabelMap":
        """The map in which every image with a protected finding is of a protected class.

        Refuses to make a negative of an image whose finding may be a protected one, misspelt.
        """

        def choose(members: tuple[int, ...], otherwise: int) -> int:
            if not (inside := self._inside(members)):
                return otherwise
            unprotected = inside[0] if self.other is None else self.other
            return next((at for at in inside if at in protected), unprotected)

        outputs = tuple(map(choose, self.members, self.outputs))
        negative = [at != UNLABELLED and at not in protected for at in outputs]
        doubtful = [
            each for each, labels in self.unmatched.items() if any(negative[at] for at in labels)
        ]
        names = [self.classes.names[at] for at in protected if at != self.other]
        for finding, name in product(doubtful, names):
            if resembles(finding, name):
                unprotected = "" if self.other is None else self.classes.names[self.other]
                same, different = (
                    json.dumps({finding: to}, ensure_ascii=False) for to in (name, unprotected)
                )
                raise InputError(
                    f"The data's '{finding}' may be the protected class '{name}'; give `label_map` "
                    f"'{same}' if it is, or '{different}' if it is not."
                )
        return replace(self, outputs=outputs)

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
    keys = Classes(tuple(chosen)) if chosen else None
    match = match_labels(labels, classes, count, keys, multi_label)
    if chosen and labels.classes is None and labels.values is not None:
        past = range(len(match.findings), int(labels.values.max()) + 1)  # the model's own numbers
        match = replace(match, findings=[*match.findings, *((str(at),) for at in past)])
    mapping = _mapped(labels, match, chosen, count if multi_label else None)
    if labels.values is not None:
        mapping.output(int(labels.values.max()))
    subset = settings.subset or (preset_classes(settings.preset)[0] if settings.preset else None)
    if subset is None:
        return mapping
    if settings.preset and mapping.classes.find(str(subset[0])) is None:
        raise InputError(f"The preset {settings.preset} needs a model with ImageNet's classes.")
    if len(outputs := mapping.classes.select([*subset, count] if multi_label else subset)) < 2:
        raise InputError("`subset` needs at least two classes to choose between; add one.")
    return mapping.within(outputs)


def label_names(labels: Labels, mapping: LabelMap) -> tuple[str, ...]:
    return labels.classes or tuple(map(str, range(len(mapping.outputs))))


def _mapped(
    labels: Labels, match: Match, chosen: Mapping[str, int | str], other: int | None
) -> LabelMap:
    classes = match.classes if other is None else _with_other(match.classes)
    names = labels.classes or tuple(map(str, range(len(match.findings))))
    targets = _targets(chosen, [*names, *chain(*match.findings), *match.outputs], classes)
    lacking = () if other is None else (other,)

    def outputs_of(finding: str) -> tuple[int, ...]:
        if finding in targets:
            return targets[finding]
        if (output := match.outputs.get(finding)) is not None:
            return (output,)
        return () if plain(finding) in NOT_KNOWN else lacking

    found = {finding: outputs_of(finding) for finding in chain(*match.findings, match.outputs)}
    nothing = lacking or _without_findings(match, found)
    outputs, members, unmatched = [], [], dict[str, list[int]]()
    for label, (name, findings) in enumerate(zip(names, match.findings, strict=True)):
        every = {at for finding in findings for at in found[finding]} if findings else nothing
        ordered = sorted(targets.get(name, every))
        outputs.append(next(iter(ordered), UNLABELLED))
        members.append(tuple(at for at in ordered if at != other))
        for finding in () if name in targets else findings:
            if finding not in targets and match.outputs.get(finding) is None:
                unmatched.setdefault(finding, []).append(label)
    unmatched = {
        finding: held
        for finding, held in unmatched.items()
        if plain(finding) not in (*NOT_KNOWN, *HEALTHY)
        and any(outputs[at] != UNLABELLED for at in held)
    }
    how = [
        "Labels follow the label map." if chosen else match.how,
        f"The model has no class for {listing(unmatched)}." if unmatched else "",
        labels.note,
    ]
    return LabelMap(
        classes, tuple(outputs), " ".join(filter(None, how)), None, tuple(members), other, unmatched
    )


def _with_other(classes: Classes) -> Classes:
    name = "other"
    while name in classes:
        name += " (not protected)"
    return Classes((*classes.names, name), classes.aliases)


def _without_findings(match: Match, found: Mapping[str, tuple[int, ...]]) -> Collection[int]:
    """The output of an exclusive model for a row of zeros, if only one is possible."""
    if match.binary:
        rest = set(range(len(match.classes.names))).difference(found[match.binary])
        return rest if len(rest) == 1 else ()
    return () if (healthy := healthy_output(match.classes)) is None else (healthy,)


def _targets(
    chosen: Mapping[str, int | str], names: Sequence[str], classes: Classes
) -> dict[str, tuple[int, ...]]:
    """The outputs that the label map gives to labels and findings of the data."""
    own = Classes(tuple(dict.fromkeys(names)))
    # The other entries are headings, or labels that this dataset happens not to have.
    places = {place: to for label, to in chosen.items() if (place := own.find(label)) is not None}
    if chosen and not places:
        raise InputError(
            f"The label map names no label of the data ({listing(own.names, 4)}); put those in "
            "its first column, or as its keys."
        )
    return {own.names[place]: classes.select([to]) for place, to in places.items()}


def label_pairs(settings: DataSettings) -> dict[str, int | str]:
    """The user's own choices of a class for a label."""
    if not isinstance(given := settings.label_map, str):
        return given or {}
    path = existing(given, "label map")
    text = "".join(read_lines(path, LARGEST_LIST))
    if path.suffix.lower() != ".json" and not text.lstrip().startswith("{"):
        return {row[0]: [*row, ""][1] for row in read_rows(path)}
    with reading(path, "JSON", 'write it as {"label": "class"}'):
        pairs = json.loads(text, object_pairs_hook=_without_repeats)
    if not isinstance(pairs, dict) or not pairs:
        raise InputError(f"""'{path.name}' maps no labels; write it as {{"label": "class"}}.""")
    return {label: _target(label, to) for label, to in pairs.items()}


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    last = dict(pairs)
    if twice := [label for label, to in pairs if repr(to) != repr(last[label])]:
        raise InputError(f"The label map gives '{twice[0]}' two classes; keep one.")
    return last


def _target(label: str, to: object) -> int | str:
    match to:
        case None:
            return ""
        case str():
            return to
        case int() | float() if not isinstance(to, bool) and to % 1 == 0:
            return int(to)
        case list():
            return "|".join(str(_target(label, each)) for each in to)
    raise InputError(
        f"The label map gives '{label}' no class name or number; write it as "
        '{"label": "class"}.'
    )
