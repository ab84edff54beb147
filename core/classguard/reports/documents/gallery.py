"""The images that a report shows."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

import numpy as np
from PIL import Image

from classguard.protection.groups import Group, members
from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.reports.captions import decision_text, likely_classes, mistake_text
from classguard.reports.documents.model import Case, Picture
from classguard.reports.documents.options import Contents
from classguard.reports.documents.privacy import file_name, without_folders
from classguard.runs.store.pictures import Array, from_thumbnail, magnified, to_pillow
from classguard.runs.store.runfile import Mark, RunFile

SIDE = 224  # pixels; a smaller image is enlarged, and a larger one reduced
SHOWN = Group.MISSED, Group.CAUGHT, Group.NEEDLESS, Group.HELD


def cases(
    file: RunFile, records: Records, rule: Rule, level: float, contents: Contents
) -> Iterator[Case]:
    """Those that the user marked, and then clean images from each group in turn."""
    info, marks, groups = file.info, file.marks(), members(records, rule, 0, level)
    wanted = [index for index, mark in marks.items() if mark.flagged or contents.notes]
    marked = np.flatnonzero(np.isin(records.index, wanted)).tolist()
    shown = SHOWN[: 3 if info.labelled else 4]
    turns = zip_longest(*(np.flatnonzero(groups[of])[: contents.gallery].tolist() for of in shown))
    others = [row for turn in turns for row in turn if row is not None and row not in marked]
    for row in [*marked, *others[: contents.gallery * bool(contents.pictures)]]:
        index = int(records.index[row])
        mark, path = marks.get(index, Mark()), file.origin(index)[0]
        name = file_name(path) if path and contents.names else f"Image {index}"
        kind = [group.title.lower() for group in SHOWN if groups[group][row]][:1]
        yield Case(
            f"{name} ({', '.join(['flagged'] * mark.flagged + kind) or 'accepted'})",
            f"It is {mistake_text(info.class_name, records, row, 0)}. "
            f"{decision_text(info.settings, records, rule, row, 0, level)}",
            without_folders(mark.note) if contents.notes else "",
            list(_pictures(file, index, not rule.sigma)) if contents.pictures else [],
        )


def _pictures(file: RunFile, index: int, with_witness: bool) -> Iterator[Picture]:
    if (stored := file.pictures(index, 0)) is None:
        if small := file.thumbnail(index):
            yield _picture("x", "Only a thumbnail was stored.", from_thumbnail(small))
        return
    classes = partial(likely_classes, file.info.class_names, file.info.protected)
    yield _picture("x", classes(stored.clean.logits), stored.clean.image)
    if with_witness and stored.witness is not None:
        change, gain = magnified(stored.witness.image - stored.clean.image)
        yield _picture("z*", classes(stored.witness.logits), stored.witness.image)
        yield _picture("z* − x", f"magnified × {gain:,.0f}", change)


def _picture(title: str, caption: str, image: Array) -> Picture:
    picture, content = to_pillow(image), io.BytesIO()
    if (times := SIDE // max(picture.size)) > 1:
        size = times * picture.width, times * picture.height
        picture.resize(size, Image.Resampling.NEAREST).save(content, "PNG")
        return Picture(title, caption, content.getvalue(), "png")
    picture.thumbnail((SIDE, SIDE))
    picture.save(content, "JPEG", quality=90, subsampling=0)
    return Picture(title, caption, content.getvalue(), "jpeg")
