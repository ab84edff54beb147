"""Perturbation sizes as people type and read them: 8/255, 0.031 or 0,031."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from classguard.errors import InputError

NormName = Literal["linf", "l2"]

NORM_SYMBOLS: dict[NormName, str] = {"linf": "ℓ∞", "l2": "ℓ2"}
DEFAULT_SIZES: dict[NormName, tuple[float, ...]] = {
    "linf": tuple(level / 255 for level in (2, 4, 8, 16, 32)),
    "l2": tuple(level / 255 for level in (40, 80, 160, 320, 640)),
}
SMALLEST_SIZE = 1e-5  # about a hundred float32 steps of a pixel near 1
MOST_SIZES = 64


def parse_numbers(typed: object) -> tuple[float, ...]:
    """The numbers in a text, a number or a list of either.

    Commas separate, except after a lone zero (0,031) or in a list separated by semicolons.
    """
    if isinstance(typed, str):
        text = re.sub(r"\s*/\s*", "/", typed.strip(" []()"))
        decimal_comma = (
            r"(?<=\d),(?=\d)" if ";" in text else r"(?<![\d.]0)(?<=0),(?=0*[1-9]\d*(?![\d./]))"
        )
        words = re.split(r"[,;\s]+", re.sub(decimal_comma, ".", text))
        return tuple(_number(word) for word in words if word)
    if isinstance(typed, Iterable) and getattr(typed, "ndim", None) != 0:
        return tuple(number for item in typed for number in parse_numbers(item))
    return (_number(str(typed.item() if hasattr(typed, "item") else typed)),)


def parse_size(typed: object) -> float:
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


def checked_sizes(sizes: Iterable[float], norm: NormName) -> tuple[float, ...]:
    """The distinct sizes in rising order, refusing those that make no sense in `norm`."""
    distinct = tuple(sorted(set(sizes)))
    if len(distinct) > MOST_SIZES:
        raise InputError(f"{len(distinct)} sizes are too many; list at most {MOST_SIZES}.")
    for size in distinct:
        if size < SMALLEST_SIZE:
            raise InputError(
                f"ε = {size:g} is too small; give at least {SMALLEST_SIZE:.5f}, such as 8/255."
            )
        if norm == "linf":
            refuse_beyond(1, size, norm)
    return distinct


def diameter(norm: NormName, numbers: int) -> float:
    """Of the space of images that have so many numbers; also the length of a step of 1 in each."""
    return math.sqrt(numbers) if norm == "l2" else 1.0


def refuse_beyond(limit: float, size: float, norm: NormName) -> None:
    """Refuse a size at which every image is within reach of every other."""
    if size >= limit:
        raise InputError(
            f"ε = {size:g} in {NORM_SYMBOLS[norm]} spans every possible image, because pixels lie "
            f"in [0, 1]; did you mean {size:g}/255?"
        )


def format_size(size: float) -> str:
    """A listed size, in the form in which it was most likely typed."""
    level = size * 255
    is_fraction = abs(level - round(level, 6)) < 1e-9 and abs(size - round(size, 6)) > 1e-12
    return f"{level:.6g}/255" if is_fraction else f"{size:.6g}"


def axis_unit(norm: NormName) -> tuple[int, str]:
    """The factor for sizes along a chart's axis, and the end of its title."""
    return (255, ", in 1/255") if norm == "linf" else (1, "")


def format_distance(distance: float, norm: NormName) -> str:
    """A measured size to three digits: grey levels in ℓ∞, a plain number in ℓ2."""
    return f"{distance * 255:.3g}/255" if norm == "linf" else f"{distance:.3g}"


def format_radius(radius: float, norm: NormName) -> str:
    """As `format_distance`, but rounded down, since a proof must not be overstated."""
    scale = 255 if norm == "linf" else 1
    unit = 10.0 ** (math.floor(math.log10(radius * scale)) - 2)
    return format_distance(math.floor(radius * scale / unit + 1e-9) * unit / scale, norm)
