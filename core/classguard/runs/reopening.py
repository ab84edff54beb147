"""Loading a stored run's model and data again, and making sure that they are the same."""

from collections.abc import Mapping

from torch import nn

from classguard.errors import InputError, listing
from classguard.models import factories
from classguard.options import flag
from classguard.runs.info import RunInfo
from classguard.runs.settings import CHANGEABLE
from classguard.runs.setup import Setup, set_up
from classguard.steps import Steps


def set_up_again(
    info: RunInfo, module: nn.Module | None = None, dataset: object = None, **changes: object
) -> Setup:
    changes = {name: value for name, value in changes.items() if value is not None}
    if fixed := changes.keys() - CHANGEABLE:
        raise InputError(f"A run's {listing(map(flag, fixed))} cannot change; start a new run.")
    source = info.settings.model
    from_file = module is None and "model" not in changes
    if from_file and factories.is_factory(source) and not factories.was_named(source):
        raise InputError(
            f"This run's model is code that is new to you or has changed; to run it, name it "
            f"with --model {source}."
        )
    if info.settings.class_names is not None:
        changes["class_names"] = info.class_names  # their file may be gone
    setup = set_up(info.settings.but(**changes), module, dataset)
    if setup.digest != info.model_digest:
        raise InputError("The model's weights are not the ones of this run; start a new run.")
    found = setup.reader.images.digest(), setup.reader.labels.outputs, setup.shape
    if found != (info.data_digest, info.label_outputs, info.shape):
        raise InputError("The images or their labels have changed since this run; start a new run.")
    return setup


def check_images(setup: Setup, checksums: Mapping[int, int]) -> Steps[None]:
    """Refuse if a recorded image has other pixels now. One that was unreadable stays on record."""
    for count, (index, checksum) in enumerate(checksums.items()):
        if checksum and (sample := setup.reader.read(index)).checksum != checksum:
            name = sample.path or index
            raise InputError(f"The image {name} has changed since this run; start a new run.")
        if count % 64 == 63:
            yield
