"""The threat model's norm and ε, as people type and read them: 8/255, 0.031 or 0,031."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Literal

from classguard.errors import InputError

NormName = Literal["linf", "l2"]

NORM_SYMBOLS: dict[NormName, str] = {"linf": "ℓ∞", "l2": "ℓ2"}
DEFAULT_EPSILONS: dict[NormName, tuple[float, ...]] = {
    "linf": tuple(level / 255 for level in (2, 4, 8, 16, 32)),
    "l2": tuple(level / 255 for level in (40, 80, 160, 320, 640)),
}
SMALLEST_EPS = 1e-5  # about a hundred float32 steps of a pixel near 1
MOST_EPSILONS = 64
FIGURES = 3

AFTER_LONE_ZERO = re.compile(r"(?<![\d./]0)(?<=0),(?=0*[1-9]\d*(?![\d.]))")
"""A comma that may be a decimal one: in 0,5 but not in 10,5 or 0,0 or 0,0.5."""


def parse_numbers(typed: object) -> tuple[float, ...]:
    """The numbers in a text, a number or a list of either.

    Commas separate, except after a lone zero (0,031) or in a list separated by semicolons.
    A text that could be read either way, such as 0,1,2, is refused.
    """
    if isinstance(typed, str):
        text = re.sub(r"\s*/\s*", "/", typed.strip(" []()"))
        if ";" in text:
            text = re.sub(r"(?<=\d),(?=\d)", ".", text)
        elif typed.lstrip().startswith(("[", "(")) and not re.search(r",(0\d|\s)", text):
            text = text.replace(",", " ")  # a list as compact JSON writes it
        words = (word for part in re.findall(r"[^;\s]+", text) for word in _between_commas(part))
        return tuple(map(_number, words))
    if isinstance(typed, Iterable) and getattr(typed, "ndim", None) != 0:
        return tuple(number for item in typed for number in parse_numbers(item))
    return (_number(str(typed.item() if hasattr(typed, "item") else typed)),)


def _between_commas(text: str) -> list[str]:
    """The numbers in a text without spaces, written with decimal points."""
    listed = [word for word in text.split(",") if word]
    decimal = [word for word in AFTER_LONE_ZERO.sub(".", text).split(",") if word]
    if any(re.match(r"0\d", word) for word in decimal[1:]):  # 1,05
        decimal = [word for word in re.sub(r",(?=0\d)", ".", ",".join(decimal)).split(",") if word]
    elif (
        decimal == listed
        or re.fullmatch(r"-?0,\d+(,-?0,\d+)*,?", text)  # 0,5 and 0,25,0,5
        or not re.search(r"(?<![\d./])0,[1-9]\d*(?![\d.])", text)  # 0,05,1: nobody writes 05 for 5
    ):
        return decimal
    raise InputError(
        f"'{text}' can be read in two ways; write '{', '.join(listed)}' or '{', '.join(decimal)}'."
    )


def parse_eps(typed: object) -> float:
    numbers = parse_numbers(typed)
    if len(numbers) != 1 or numbers[0] <= 0:
        raise InputError(f"'{typed}' is not one positive size; write it as in 8/255 or 0.031.")
    return numbers[0]


def parse_share(typed: object) -> float:
    """1%, 1,5 % or 0.01."""
    text = str(typed).strip().replace(",", ".")
    share = _number(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    if not text.endswith("%") and share >= 1:
        raise InputError(f"'{typed}' is no share below 1; did you mean {typed}%?")
    if not 0 <= share <= 1:
        raise InputError(f"'{typed}' is not between 0% and 100%; write it as in 1% or 0.01.")
    return share


def format_share(share: float) -> str:
    """As it was most likely typed."""
    return f"{100 * share:.6g}%"


def _number(word: str) -> float:
    above, slash, below = word.partition("/")
    try:
        number = float(above) / (float(below) if slash else 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"'{word}' is not a number; write it as in 8/255 or 0.031.")
    return number


def checked_epsilons(epsilons: Iterable[float], norm: NormName) -> tuple[float, ...]:
    """The distinct values of ε in rising order, refusing those that make no sense in `norm`."""
    distinct = tuple(sorted(set(epsilons)))
    if len(distinct) > MOST_EPSILONS:
        raise InputError(f"{len(distinct)} sizes are too many; list at most {MOST_EPSILONS}.")
    for eps in distinct:
        if eps < SMALLEST_EPS:
            raise InputError(
                f"ε = {eps:g} is too small; give at least {SMALLEST_EPS:.5f}, such as 8/255."
            )
        if norm == "linf":
            refuse_beyond(1, eps, norm)
    return distinct


def diameter(norm: NormName, numbers: int) -> float:
    """The diameter of [0, 1]ⁿ for n = `numbers`, which is the norm of a vector of ones."""
    return math.sqrt(numbers) if norm == "l2" else 1.0


def refuse_beyond(limit: float, eps: float, norm: NormName) -> None:
    """Refuse an ε so large that its ball holds every possible image."""
    if eps >= limit:
        raise InputError(
            f"ε = {eps:g} in {NORM_SYMBOLS[norm]} spans every possible image, because pixels lie "
            f"in [0, 1]; did you mean {eps:g}/255?"
        )


def format_eps(eps: float) -> str:
    """A setting, such as σ, in the form in which it was most likely typed."""
    level = eps * 255
    is_fraction = abs(level - round(level, 6)) < 1e-9 and abs(eps - round(eps, 6)) > 1e-12
    return f"{level:.6g}/255" if is_fraction else f"{eps:.6g}"


def axis_unit(norm: NormName | None) -> tuple[int, str]:
    """The factor for ε along a chart's axis, and the end of its title."""
    return (255, ", in 1/255") if norm == "linf" else (1, "")


def format_distance(eps: float, norm: NormName, listed: Collection[float] = ()) -> str:
    """An ε or a distance, in its norm's unit: grey levels in ℓ∞, a plain number in ℓ2.

    It has three figures, or as many as it takes to differ from the other `listed` values.
    """
    scale, unit = (255, "/255") if norm == "linf" else (1, "")
    for figures in range(FIGURES, 18):
        text = f"{eps * scale:.{figures}g}"
        if all(text != f"{other * scale:.{figures}g}" for other in listed if other != eps):
            return text + unit if eps else "0"
    return repr(float(eps))


def listed_eps(typed: object, norm: NormName, listed: Collection[float]) -> float:
    """The listed ε that prints as `typed`, or else the value as it was typed."""
    eps = parse_eps(typed)
    printed = {parse_eps(format_distance(each, norm, listed)): each for each in listed}
    return eps if eps in listed else printed.get(eps, eps)


def format_radius(radius: float, norm: NormName) -> str:
    """As `format_distance`, but rounded down, since a proof must not be overstated."""
    scale = 255 if norm == "linf" else 1
    unit = 10.0 ** (math.floor(math.log10(radius * scale)) - (FIGURES - 1))
    return format_distance(math.floor(radius * scale / unit + 1e-9) * unit / scale, norm)
