"""One row of the table as the few counts that a reader needs first."""

from dataclasses import dataclass

from classguard.protection.groups import Group
from classguard.protection.metrics import Proportion
from classguard.reports.slices import Slice
from classguard.reports.table import DASH, FEWEST, Row, interval
from classguard.runs.info import RunInfo


@dataclass(frozen=True)
class Count:
    """It reads "11", "of 501", "parasitized still missed", "2.2%"."""

    group: Group  # the images behind it
    share: Proportion
    caption: str
    absent: str  # the caption while there is nothing to count

    @property
    def number(self) -> str:
        return f"{self.share.part:,}" if self.share.whole else DASH

    @property
    def total(self) -> str:
        return f"of {self.share.whole:,}" if self.share.whole else ""

    @property
    def words(self) -> str:
        return self.caption if self.share.whole else self.absent

    @property
    def weighted(self) -> bool:
        """Whether the rate is not that of the counts, since protected images are oversampled."""
        share = self.share
        return share.value is not None and abs(share.value - share.part / share.whole) > 5e-4

    @property
    def rate(self) -> str:
        if self.share.whole < FEWEST:
            return "too few for a rate" * bool(self.share.whole)
        return f"{self.share.value:.1%}" + " weighted" * self.weighted

    @property
    def rate_with_interval(self) -> str:
        if self.share.whole < FEWEST:
            return self.rate
        low, high = self.share.interval()
        return f"{self.rate} ({100 * low:.1f}–{high:.1%})"

    @property
    def uncertainty(self) -> str:
        if not self.share.whole:
            return ""
        weights = " The rate is weighted back to the data's share of protected images."
        return f"{interval(self.share)}." + weights * self.weighted

    def __str__(self) -> str:
        return " ".join([self.number, self.total, self.words]) if self.total else self.words


def counts(info: RunInfo, row: Row) -> list[Count]:
    """The misses, the catches, the reviews and the false alarms, as far as labels can tell."""
    share = row.cell.share
    review = Count(Group.HELD, share("rejection_rate"), "go to review", "no images yet")
    if not info.labelled:
        return [review]
    if not (protected := info.protected):
        none = "no errors among these images"
        return [
            Count(Group.MISSED, share("missed_rate"), "errors still accepted", none),
            Count(Group.CAUGHT, share("caught"), "errors caught", none),
            review,
        ]
    name = info.class_name(protected[0]) if len(protected) == 1 else "protected"
    missed, untested = share("missed_rate"), f"no {name} image, so misses are unknown"
    nothing = "no misses among these images" if missed.whole else "nothing to catch"
    return [
        Count(Group.MISSED, missed, f"{name} images still missed", untested),
        Count(Group.CAUGHT, share("caught"), "misses caught by the review", nothing),
        review,
        Count(
            Group.FALSE_ALARM, share("false_alarm_rate"), "others flagged wrongly", "no other image"
        ),
    ]


def slice_counts(each: Slice, reviews: int) -> list[str]:
    """Its value, its images, its misses with their 95% interval, and its reviews."""
    misses = [DASH, DASH]
    if missed := each.missed:
        count = round(missed.value * missed.images)  # protected images all weigh the same
        misses = [f"{count:,} of {missed.images:,}", f"{100 * missed.low:.0f}–{missed.high:.0%}"]
    return [each.value, f"{each.images:,}", *misses, f"{reviews:,}"]
