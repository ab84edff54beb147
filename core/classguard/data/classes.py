"""A model's classes, found by name or index, and a dataset's labels mapped onto them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from classguard.data.imageset import UNLABELLED, ImageSet
from classguard.errors import InputError, blaming, listing, suggestion
from classguard.files import existing


@dataclass(frozen=True)
class Classes:
    """A name for each model output. Case, spaces, hyphens and underscores do not matter."""

    names: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        by_name, by_alias = defaultdict(list), defaultdict(list)
        for output, name in enumerate(self.names):
            by_name[_plain(name)].append(output)
        for output, aliases in enumerate(self.aliases):
            for alias in {_plain(alias) for alias in aliases}:
                by_alias[alias].append(output)
        return {**by_alias, **by_name}

    def find(self, name: str) -> int | None:
        outputs = self._outputs.get(_plain(name), [])
        exact = [output for output in outputs if self.names[output] == name]
        if len(outputs) > 1 and len(exact) != 1:
            raise InputError(f"'{name}' names outputs {listing(outputs)}; give one of the numbers.")
        return next(iter(exact or outputs), None)

    def select(self, wanted: Iterable[int | str]) -> tuple[int, ...]:
        """The outputs for names, indices, or texts that list them between commas."""
        outputs: set[int] = set()
        for item in wanted:
            if isinstance(item, str) and (named := self.find(item)) is not None:
                outputs.add(named)
            elif isinstance(item, str) and re.search("[,;]|^$", item):
                outputs.update(self.select(part for part in re.split("[,;]", item) if part.strip()))
            elif re.fullmatch(r"\s*-?\d+\s*", str(item)):
                if not 0 <= int(item) < len(self.names):
                    raise InputError(
                        f"There is no class {item}; the model's are 0 to {len(self.names) - 1}."
                    )
                outputs.add(int(item))
            else:
                name = str(item).strip()
                raise InputError(f"There is no class '{name}'; {suggestion(name, self.names)}")
        return tuple(sorted(outputs))


@dataclass(frozen=True)
class LabelMap:
    classes: Classes
    outputs: tuple[int, ...]  # by dataset label
    how: str  # in words, for the user

    def output(self, label: int) -> int:
        if label >= len(self.outputs):
            raise InputError(
                f"The data has a label {label} but the model has {len(self.classes.names)} "
                "outputs, counted from 0; check that they belong together."
            )
        return UNLABELLED if label == UNLABELLED else self.outputs[label]


def map_labels(images: ImageSet, classes: Classes | None, count: int) -> LabelMap:
    """Match by name where the model has names, and otherwise by number or position."""
    numbers = tuple(range(count))
    numbered = Classes(tuple(map(str, numbers)))
    names = images.classes
    if classes is not None and len(classes.names) != count:
        raise InputError(
            f"There are {len(classes.names):,} class names but the model has {count:,} outputs; "
            "give one name for each."
        )
    if names is None:
        mapping = LabelMap(classes or numbered, numbers, "Labels are taken as output numbers.")
    elif classes is None and len(names) == count and (images.ordered or not _numbers(names, count)):
        how = f"The model names no classes, so its outputs are taken to be {listing(names, 4)}."
        mapping = LabelMap(Classes(names), numbers, how)
    elif classes is None and not _numbers(names, count):
        raise InputError(
            f"The data has {len(names):,} classes but the model has {count:,} unnamed outputs; "
            "name them with --class-names."
        )
    else:
        classes = classes or numbered
        found = [classes.find(name) for name in names]
        if None in found and _numbers(names, count):
            found = [int(name) for name in names]
        if unknown := [name for name, at in zip(names, found, strict=True) if at is None]:
            raise InputError(
                f"The data's classes {listing(unknown, 4)} are not among the model's "
                f"({listing(classes.names, 4)}); rename them, or give --class-names."
            )
        outputs = tuple(output for output in found if output is not None)
        mapping = LabelMap(classes, outputs, "Classes are matched by name.")
    mapping.output(images.largest_label())
    return mapping


def read_class_names(source: str) -> tuple[str, ...]:
    path = existing(source, "class-name file")
    with blaming(f"'{path.name}' cannot be read as text", "save it as UTF-8"):
        lines = path.read_text("utf-8-sig").splitlines()
    return tuple(line.strip() for line in lines if line.strip())


def _numbers(names: Sequence[str], count: int) -> bool:
    return all(name.isdecimal() and int(name) < count for name in names)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
