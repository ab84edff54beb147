"""The progress bars that libraries draw on standard error, relayed to the window."""

import io
import re
from collections.abc import Callable
from typing import TextIO

BAR = re.compile(r"([^\r\n|]*\d%)\|[^|]*\|([^\r\n]*)")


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
