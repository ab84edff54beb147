"""A model's classes, found by name or index."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from classguard.data.labels import plain
from classguard.errors import InputError, listing, suggestion
from classguard.files import existing, read_lines, reading

LARGEST_LIST = 10**7  # bytes
HEADINGS = {"class", "classes", "label", "labels", "name", "names", "index", "id", "wnid"}


@dataclass(frozen=True)
class Classes:
    """A name for each model output. Case, spaces, hyphens and underscores do not matter."""

    names: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        by_name, by_alias = defaultdict(list), defaultdict(list)
        for output, name in enumerate(self.names):
            by_name[plain(name)].append(output)
        for output, aliases in enumerate(self.aliases):
            for alias in {plain(alias) for alias in aliases}:
                by_alias[alias].append(output)
        return {**by_alias, **by_name}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and plain(name) in self._outputs

    def find(self, name: str) -> int | None:
        outputs = self._outputs.get(plain(name), [])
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
            elif isinstance(item, str) and re.search("[,;|]|^$", item):
                parts = re.split("[,;|]", item)
                outputs.update(self.select(part for part in parts if part.strip()))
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


def read_classes(source: str) -> Classes:
    """One a line, perhaps after its number or WordNet ID; or a JSON list, or object by number."""
    path = existing(source, "class-name file")
    lines = [line.strip() for line in read_lines(path, LARGEST_LIST) if line.strip()]
    if path.suffix.lower() == ".json":
        with reading(path, "class names in JSON", "give a list of names"):
            listed = json.loads("".join(lines))
            if isinstance(listed, dict):
                listed = [listed[str(output)] for output in range(len(listed))]
            lines = [name if isinstance(name, str) else " ".join(name) for name in listed]
    else:
        has_heading = lines and HEADINGS.issuperset(re.split(r"[ ,;]+", plain(lines[0])))
        lines = _without_numbers(lines[1:] if has_heading else lines)
    synsets = [re.fullmatch(r"(n\d{8})[\s,;]+(.+)", line) for line in lines]
    if lines and all(synsets):
        aliases = tuple((match[1], *match[2].split(", ")) for match in synsets if match)
        return Classes(tuple(names[1] for names in aliases), aliases)
    return Classes(tuple(line.strip('"') for line in lines))


def _without_numbers(lines: list[str]) -> list[str]:
    """In the order of their numbers, if the lines are counted from 0 or 1; else as they are."""
    numbered = (re.fullmatch(r"(\d+)\s*[\s:,;]\s*(.+)", line) for line in lines)
    pairs = sorted((int(match[1]), match[2]) for match in numbered if match)
    counts = (list(range(first, first + len(lines))) for first in (0, 1))
    return [name for _, name in pairs] if [number for number, _ in pairs] in counts else lines
