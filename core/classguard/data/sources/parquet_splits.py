"""Which Parquet files of a Hugging Face dataset make up the split to read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from classguard.errors import InputError, listing, suggestion

# In order of preference, with the other names that `datasets` knows them by.
SPLITS = {
    "test": ("test", "testing", "eval", "evaluation"),
    "validation": ("validation", "valid", "val", "dev"),
    "train": ("train", "training"),
}
SHARD = re.compile(r"(?P<split>.+?)-\d{5}-of-(?P<count>\d{5})")


def choose_split(
    root: Path, files: Sequence[str], wanted: str | None
) -> tuple[list[str], list[str]]:
    """The shards, and notes on the choice."""
    splits = defaultdict(list)
    for file in files:
        splits[_split_of(PurePosixPath(file))].append(file)
    names = [name for name in splits if name]
    fitting = [wanted, *_usual(wanted)] if wanted else [*SPLITS, *splits][: len(SPLITS) + 1]
    if not wanted and len(splits) > 1 and not splits.keys() & SPLITS:
        raise InputError(
            f"'{root.name}' has the splits {listing(names)}; choose one, as in "
            f"{root.name}:{names[0]}."
        )
    chosen = next((name for name in fitting if name in splits), None)
    if chosen is None:
        remedy = suggestion(wanted or "", names) if names else "give the folder alone."
        raise InputError(f"'{root.name}' has no split '{wanted}'; {remedy}")
    shards = splits[chosen]
    if chosen and len(folders := sorted({file.rpartition("/")[0] for file in shards})) > 1:
        raise InputError(
            f"'{root.name}' has a {chosen} split in each of {listing(folders)}; give one of those."
        )
    notes = []
    if others := [name for name in names if name != chosen]:
        notes.append(
            f"The {chosen} split is read, and not {listing(others)}; for another, give "
            f"{root.name}:{others[0]}."
        )
    elif chosen:
        notes.append(f"The {chosen} split is read.")
    if chosen and (loose := splits.get("")):
        notes.append(f"Warning: Files of no split were passed over: {listing(loose, 3)}.")
    numbered = SHARD.match(PurePosixPath(shards[0]).name)
    if numbered and int(numbered["count"]) != len(shards):
        notes.append(
            f"Warning: The split has {int(numbered['count']):,} shards, but {len(shards):,} are "
            "here; download it again."
        )
    return shards, notes


def _usual(word: str) -> list[str]:
    return [split for split, names in SPLITS.items() if word.lower() in names]


def _split_of(file: PurePosixPath) -> str:
    """As in data/test-00000-of-00002.parquet, or default/test/0000.parquet."""
    numbered = SHARD.match(file.name)
    if numbered and numbered["split"] not in ("data", "part"):
        return (*_usual(numbered["split"]), numbered["split"])[0]
    words = (word for part in reversed(file.parts) for word in re.split(r"[-._ \d]+", part))
    return next((split for word in words for split in _usual(word)), "")
