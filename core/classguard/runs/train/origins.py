"""What a training starts from: a loaded model, a new one, or a denoiser."""

from functools import cache, partial

import numpy as np
import torch
from torch import nn

from classguard.data.fitting import fitted
from classguard.data.imageset import ImageSet
from classguard.data.labels import BLANKS, plain
from classguard.data.loading import load_images
from classguard.errors import InputError, blaming, counted
from classguard.frames import Frame
from classguard.models.checkpoints import architectures
from classguard.models.classifier import MOST_CLASSES
from classguard.models.gradients import no_gradients
from classguard.models.loading import copied
from classguard.models.network import Network
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import bring_together, named_classes, set_up
from classguard.runs.setup.first_pass import readable_sample
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.probe_set import SMALL_IMAGE
from classguard.runs.train.settings import TrainSettings
from classguard.smoothing.dncnn import DnCNN, new_dncnn
from classguard.training.trainee import Trainee

DENOISER_SIZES = {"small": (6, 32), "full": (17, 64)}  # layers and channels
CHECK_BATCH = 16  # the frozen model sees too few images to be worth tuning its batch size


def start(settings: TrainSettings, model: nn.Module | None, data: object) -> tuple[Setup, Trainee]:
    """The set-up as it is before training, and a copy to train. New weights follow the seed."""
    sources = SetupSettings.of(settings).but(batch_size=CHECK_BATCH, precision="float32")
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)
        if settings.model:
            setup = set_up(sources, model, data)
        else:
            images = load_images(sources, data)
            setup = bring_together(sources, [_new_network(settings, images)], images)
        if setup.classifier.model.multi_label and settings.recipe != "denoiser":
            raise InputError(
                "The model is multi-label, and training needs one class an image; give another "
                "model, or add `multi_label=False` if its classes exclude one another."
            )
        learner = _denoiser(settings, setup) if settings.denoises else copied(setup.network.body())
    module = setup.network.module() if settings.denoises else setup.network.around(learner)
    trainee = Trainee(module, learner, setup.classifier, setup.images[:2])
    if not trainee.weights:
        raise InputError("The model has no weights to train; give one that does, or `arch`.")
    if settings.recipe != "denoiser" and (fault := setup.classifier.gradient_fault):
        raise InputError(f"{no_gradients(fault)}.")
    return setup, trainee


def _denoiser(settings: TrainSettings, setup: Setup) -> nn.Module:
    if setup.denoiser is None:
        return new_dncnn(setup.shape[0], *DENOISER_SIZES[settings.denoiser_size or "small"])
    if not isinstance(setup.denoiser.module, DnCNN) or settings.denoiser_range != "unit":
        raise InputError("Only a DnCNN for [0, 1] can be trained further; drop `denoiser`.")
    with blaming("The denoiser fails on these images", "check their channels"):
        setup.denoiser.module(torch.zeros(1, *setup.shape))
    return copied(setup.denoiser.module)


def _new_network(settings: TrainSettings, images: ImageSet) -> Network:
    if settings.arch_options:
        raise InputError(
            "`arch_options` describes a checkpoint; build a new model with options in "
            "file.py:function."
        )
    shapes, thumbnails = [], []
    for original in readable_sample(images, None):
        shapes.append(original.shape)
        thumbnails.append(fitted(original, Frame(None, (32, 32), "squash")).transpose(1, 2, 0))
    sizes = {(height, width) for height, width, _ in shapes}
    size = settings.size or (min(sizes) if len(sizes) == 1 else None)
    small = size is not None and size[0] * size[1] <= SMALL_IMAGE
    usual = "small-cnn" if settings.recipe == "bounds" else "resnet20" if small else "resnet18"
    arch = architectures.full_name((settings.arch or usual).lower())
    frame = architectures.new_frame(
        arch, max(shape[2] for shape in shapes), size if small else settings.size
    )
    pixels = np.stack([fitted(each, Frame(frame.channels)) for each in thumbnails])
    mean, std = pixels.mean((0, 2, 3)).tolist(), pixels.std((0, 2, 3)).tolist()
    names, count = _classes(settings, images)
    shortcut = settings.shortcut or "centred"
    return Network(
        architectures.title(arch),
        cache(partial(architectures.untrained, arch, count, frame, shortcut)),
        (tuple(round(each, 2) for each in mean), tuple(max(0.05, round(each, 2)) for each in std)),
        frame,
        names,
        settled={"arch": arch}
        | ({"shortcut": shortcut} if arch in architectures.RESNET_DEPTHS else {}),
    )


def _classes(settings: TrainSettings, images: ImageSet) -> tuple[tuple[str, ...] | None, int]:
    """A new model's outputs: those of `class_names`, or else the data's."""
    if (given := named_classes(settings)) is not None:
        return given.names, len(given.names)
    listed = images.labels.listed(images.labels.findings())
    names = tuple(name for name in listed if images.labels.ordered or plain(name) not in BLANKS)
    count = len(names) or int(images.all_labels().max()) + 1
    if not 2 <= count <= MOST_CLASSES:
        raise InputError(
            f"The data has {counted(count, 'class', 'classes')}; a new model needs labels from 2 "
            f"to {MOST_CLASSES:,} classes."
        )
    return names or None, count
