"""What a running job tells whoever consumes it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from classguard.protection.records import Records
from classguard.runs.info import RunInfo

if TYPE_CHECKING:
    from classguard.runs.setup.loaded import Setup


@dataclass(frozen=True)
class Started:
    info: RunInfo
    records: Records  # those that a resumed run already has
    setup: "Setup | None" = None  # for small jobs between the run's steps, on its own thread


@dataclass(frozen=True)
class Recorded:
    """These records are committed to the run file."""

    records: Records


@dataclass(frozen=True)
class Progress:
    """Sent after every model step. Closing the generator here stops the run."""

    done: int
    total: int
    rate: float | None  # images a second, once there is something to go by
    left: float | None = None  # seconds, where the rest will not go at that rate

    def __str__(self) -> str:
        return self.after(0)

    def after(self, waited: float) -> str:
        """In words, so many seconds after it was sent."""
        count = f"{self.done:,} / {self.total:,}"
        if not self.rate:
            return count
        seconds = (self.total - self.done) / self.rate if self.left is None else self.left
        left = timedelta(seconds=round(max(min(seconds, 1), seconds - waited)))
        return f"{count} · {self.rate:,.{0 if self.rate >= 10 else 1}f} images/s · {left} left"


@dataclass(frozen=True)
class Finished:
    """Every image has its records."""

    seconds: float


Event = Started | Recorded | Progress | Finished
