"""Saying how many labels were changed after the results were seen, and what that leaves open."""

from classguard.errors import counted
from classguard.protection.records import Records
from classguard.runs.info import WARNING, RunInfo

LEANING = (
    "If mostly the model's mistakes were checked, the figures are better than new images will give."
)


def changes_text(corrected: int, excluded: int) -> str:
    """Empty if there are none."""
    done = [(corrected, "corrected"), (excluded, "excluded")]
    if not (done := [each for each in done if each[0]]):
        return ""
    (count, verb), *others = done
    words = f"{counted(count, 'label was', 'labels were')} {verb}"
    words += "".join(f" and {count:,} {verb}" for count, verb in others)
    return f"{words} after the results were seen."


def correction_notes(records: Records) -> list[str]:
    changes = changes_text(*records.changed_labels)
    return [f"{changes} {LEANING}"] if changes else []


def correction_warnings(info: RunInfo, records: Records) -> list[str]:
    """What only a new run on the corrected data puts right."""
    if not (count := int(records.newly(info.protected or ()).sum())):
        return []
    partial = info.protected_first and len(records) != info.total
    gaps = [
        *["the attacks were aimed by the old labels"] * bool(info.settings.attack_rows),
        *["the run took too few such images for a fair sample"] * bool(info.strata or partial),
    ]
    said = (
        f"{WARNING}{counted(count, 'label was', 'labels were')} corrected to a protected class, "
        f"but {', and '.join(gaps)}; correct the labels in the data, and run it again."
    )
    return [said] if gaps else []
