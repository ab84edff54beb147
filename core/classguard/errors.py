"""The one exception that stands for a user's mistake."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from difflib import get_close_matches

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal would obey: control characters, and overrides of the text's direction."""

NO_MEMORY = re.compile(
    r"^\w*MemoryError: |out of memory"
    r"|DefaultCPUAllocator: (can't allocate|not enough) memory"
    r"|Invalid buffer size: "  # MPS, for one tensor that is too large
    r"|CU[A-Z_]+_ALLOC(ATION)?_FAILED"  # cuBLAS, cuDNN and others that allocate for themselves
)


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class UnreadableError(InputError):
    """A file is missing, damaged, too large, or not what its name says."""


class ConsentError(InputError):
    """Opening the model would run code that the user has not agreed to run."""


class NoMemoryError(InputError):
    """Memory ran out, which says nothing against the model or the settings."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception of its own, and TorchScript loses even that."""
    if isinstance(error, InputError):
        return isinstance(error, NoMemoryError)
    return bool(NO_MEMORY.search(f"{type(error).__name__}: {error}"))


@contextmanager
def needing_memory() -> Iterator[None]:
    """Report running out of memory where there is no batch to halve."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not is_out_of_memory(error):
            raise
        raise NoMemoryError("Memory ran out; free some, or choose another `device`.") from error


def printable(text: str) -> str:
    """For a terminal. A control character in a name is spelled out, as in \\x1b."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def summary(error: BaseException) -> str:
    """The first sentence of an exception, to quote inside a sentence."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    lines = text.replace("`", "'").strip().splitlines()  # backticks mark our own settings
    return lines[0].partition(". ")[0][:200].rstrip(".:") if lines else type(error).__name__


@contextmanager
def blaming(cause: str, remedy: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Report any failure of the user's own file or code as "cause (error); remedy.".

    A file that cannot be read for lack of memory is to blame, since damage can make it look huge.
    """
    try:
        with nullcontext() if kind is UnreadableError else needing_memory():
            yield
    except InputError:
        raise
    except Exception as error:
        raise kind(f"{cause} ({summary(error)}); {remedy}.") from error


def counted(count: int, one: str, several: str = "") -> str:
    """Such as "1 image" or "1,200 images". Give `several` where adding an s does not make it."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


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
