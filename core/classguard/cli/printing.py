"""Everything that the commands print passes through here, which removes control characters."""

import logging
from dataclasses import dataclass

import click
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment

from classguard.errors import printable
from classguard.options import flag, respelled

errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _shown(text: str) -> str:
    return printable(respelled(text, flag))


def say(text: object) -> None:
    """A result, on standard output."""
    click.echo(_shown(str(text)))


def remark(text: object) -> None:
    """Anything else, on standard error and above any progress bar."""
    errors.print(_shown(str(text)))


def output(result: RenderableType) -> None:
    console = Console()
    console.width = max(console.width, 120)  # a narrow terminal must not cut figures short
    console.print(_Printable(result), crop=False)


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _shown(super().format(record))


@dataclass(frozen=True)
class _Printable:
    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for text, style, _ in console.render(self.content, options):
            yield Segment(_shown(text), style)
