"""The progress bars that libraries draw on standard error, relayed to the window."""

import io
import os
import re
import sys
from collections.abc import Callable
from typing import TextIO

BAR = re.compile(r"([^\r\n|]*\d%)\|[^|]*\|([^\r\n]*)")


def relay_progress(say: Callable[[str], None]) -> None:
    """A window started without a console has no standard streams, yet libraries write to both."""
    sys.stderr = ProgressRelay(sys.stderr, say)
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115, PTH123


class ProgressRelay(io.TextIOBase):
    """Stands in for `sys.stderr`. `say` is called on whichever thread writes."""

    def __init__(self, original: TextIO | None, say: Callable[[str], None]) -> None:
        self._original, self._say = original, say

    def isatty(self) -> bool:
        return True  # or the bars would not be drawn at all

    def write(self, text: str) -> int:
        if bars := BAR.findall(text):
            self._say(" ".join("".join(bars[-1]).split()))
        elif self._original is not None:
            self._original.write(text)
        return len(text)
