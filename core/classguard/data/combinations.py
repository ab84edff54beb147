"""Labels that list several findings, such as "Effusion|Mass"."""

import re
from collections.abc import Callable, Sequence

Test = Callable[[str], bool]


def split_labels(names: Sequence[str], is_whole: Test, is_known: Test) -> list[tuple[str, ...]]:
    """The findings in each name that is not one as a whole.

    Bars and bracketed lists always separate findings. Commas, semicolons and spaces also occur
    within names, so they do only where the parts are numbers or known findings.
    """
    candidates = [name for name in names if not is_whole(name)]
    separator = "|"
    if not any("|" in name for name in candidates):
        separator = next((each for each in ";, " if _separates(each, candidates, is_known)), "|")
    parts = {name: _parts(name, separator) for name in candidates}
    if _are_rows(list(parts.values())):
        parts = {
            name: tuple(str(at) for at, cell in enumerate(row) if float(cell))
            for name, row in parts.items()
        }
    return [parts.get(name, (name,)) for name in names]


def _parts(name: str, separator: str) -> tuple[str, ...]:
    if listed := re.fullmatch(r"[\[{](.*)[\]}]", name.strip()):
        if quoted := re.findall(r"""(['"])(.*?)\1""", listed[1]):
            parts = [part for _, part in quoted]
        else:
            parts = re.split("[, ]" if re.fullmatch(r"[\d., ]*", listed[1]) else ",", listed[1])
    else:
        parts = name.split(separator)
    return tuple(part.strip() for part in parts if part.strip())


def _separates(separator: str, names: Sequence[str], is_known: Test) -> bool:
    joined = [name for name in names if separator in name.strip()]
    if all(re.fullmatch(r"\d+,\d+", name) for name in joined):  # these may be decimal commas
        return False
    clear = [
        all(part.isdecimal() or is_known(part) for part in _parts(name, separator))
        for name in joined
    ]
    return all(clear) if separator == " " else any(clear)


def _are_rows(lists: Sequence[tuple[str, ...]]) -> bool:
    """Whether they are multi-hot rows, such as [0, 1, 1], rather than lists of class numbers."""
    return (
        len(set(map(len, lists))) == 1
        and (len(lists[0]) > 2 or (len(lists[0]) == 2 and len(lists) > 1))
        and all(re.fullmatch(r"[01](\.0*)?", cell) for row in lists for cell in row)
    )
