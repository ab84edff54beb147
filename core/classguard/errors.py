"""The one exception that stands for a user's mistake."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal would obey: control characters, and overrides of the text's direction."""


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class UnreadableError(InputError):
    """A file is missing, damaged, too large, or not what its name says."""


class ConsentError(InputError):
    """Opening the model would run code that the user has not agreed to run."""


def printable(text: str) -> str:
    """For a terminal. A control character in a name is spelled out, as in \\x1b."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def summary(error: BaseException) -> str:
    """The first sentence of an exception, to quote inside a sentence."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    lines = text.strip().splitlines()
    return lines[0].partition(". ")[0][:200].rstrip(".:") if lines else type(error).__name__


@contextmanager
def blaming(cause: str, remedy: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Report any failure of the user's own file or code as "cause (error); remedy."."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise kind(f"{cause} ({summary(error)}); {remedy}.") from error


def listing(names: Iterable[object], most: int = 10) -> str:
    """Names separated by commas, cut short when there are many."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """The end of a sentence that offers the nearest choice, or else lists them."""
    options = list(choices)
    close = get_close_matches(typed, options, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {listing(options)}."
