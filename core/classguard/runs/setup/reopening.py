"""Loading a stored run's model and data again, and making sure that they are the same."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from torch import nn

from classguard.data.classes import Classes
from classguard.data.mapping import LabelMap
from classguard.data.sources.image_lists import LIST_SUFFIXES, NO_LABELS
from classguard.errors import InputError, listing
from classguard.models.device_choice import choose_device
from classguard.options import setting
from classguard.runs.info import RunInfo
from classguard.runs.settings import CHANGEABLE, SetupSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.setup.behaviour import check_behaviour
from classguard.runs.setup.loaded import Setup
from classguard.runs.stored_settings import implied_trust
from classguard.steps import Steps

Stored = TypeVar("Stored", bound=SetupSettings)


def set_up_again(
    info: RunInfo, module: nn.Module | None = None, dataset: object = None, **changes: object
) -> Setup:
    settings = info.settings
    unlabelled = not info.labelled and info.label_outputs == tuple(range(len(info.class_names)))
    if unlabelled and not settings.columns and settings.data.lower().endswith(LIST_SUFFIXES):
        # Format 1 found no labels in some layouts that are read now.
        info = info.model_copy(update={"settings": settings.but(columns=NO_LABELS)})
    setup = set_up_model(info, module, dataset, **changes)
    if (setup.data_digest, setup.shape) != (info.data_digest, info.shape):
        raise InputError("The images or their labels have changed since this run; start a new run.")
    return setup


def set_up_model(
    info: RunInfo, module: nn.Module | None = None, dataset: object = None, **changes: object
) -> Setup:
    """The run's own model and frame, on any data."""
    changes = changes_within(CHANGEABLE, info.settings, changes)
    if not isinstance(denoiser := changes.get("denoiser"), nn.Module):
        denoiser = None
    changes |= {"denoiser": "python:"} if denoiser is not None else {}
    other = len(info.class_names) - 1 if info.settings.multi_label else None
    classes = Classes(info.class_names)
    labels = LabelMap(classes, info.label_outputs, "", info.subset, info.label_members, other)
    if info.settings.fit and not info.settings.size:  # format 1 took it from the first image
        changes["size"] = info.shape[1:]
    setup = set_up(as_stored(info.settings).but(**changes), module, dataset, denoiser, labels)
    if info.search_version is None:  # its thresholds are on the probabilities as they were read
        setup.classifier.model.read_as_in_format_1(setup.probes.batch[0])
    if (unused := choose_device(setup.settings.device).unused) and not unused.deliberate:
        logging.getLogger("classguard").warning(unused.sentence())  # no check comes to say it
    same_denoiser = (setup.denoiser and setup.denoiser.digest) == info.denoiser_digest
    if not (same_model := setup.digest == info.model_digest) or not same_denoiser:
        raise InputError(
            f"The {'denoiser' if same_model else 'model'}'s weights are not the ones that were "
            "used before; give those, or start a new run."
        )
    if setup.classifier.classes != len(info.class_names):
        raise InputError("The model has other classes than it had before; start a new run.")
    if info.behaviour and setup.shape == info.shape:
        check_behaviour(setup, info.behaviour)
    if info.gradients and info.settings.needs_gradients:
        setup = setup.guided_by(info.gradients)
    return replace(setup, reader=replace(setup.reader, frame=info.frame or setup.reader.frame))


def as_stored(settings: Stored) -> Stored:
    """Format 1 took every model as RGB and single-label, so neither is worked out again."""
    return settings.but(
        channel_order=settings.channel_order or "rgb", multi_label=bool(settings.multi_label)
    )


def changes_within(
    allowed: Collection[str], stored: SetupSettings, changes: Mapping[str, object]
) -> dict[str, object]:
    """The changes that are not None, with the `trust` that they imply."""
    given = {name: value for name, value in changes.items() if value is not None}
    if fixed := given.keys() - allowed:
        raise InputError(f"A run's {listing(map(setting, fixed))} cannot change; start a new run.")
    return {"trust": implied_trust(dict(stored), given), **given}


def check_images(setup: Setup, checksums: Mapping[int, int]) -> Steps[None]:
    """Refuse if an image that was read has other pixels now, or none."""
    for count, (index, checksum) in enumerate(checksums.items()):
        if checksum and (sample := setup.reader.read(index)).checksum != checksum:
            name = sample.path or index
            if sample.problem:
                raise InputError(
                    f"The image {name} can no longer be read ({sample.problem}); bring it back, or "
                    "start a new run."
                )
            raise InputError(f"The image {name} has changed since this run; start a new run.")
        if count % 64 == 63:
            yield
