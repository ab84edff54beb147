"""Bringing a model and a dataset together."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from classguard.data.batches import Reader
from classguard.data.classes import Classes, map_labels, read_class_names
from classguard.data.fitting import fitted
from classguard.data.imageset import UNLABELLED, ImageSet, Pixels
from classguard.data.loading import load_images
from classguard.errors import InputError, summary
from classguard.frames import Frame
from classguard.models.choice import best_reading
from classguard.models.classifier import Classifier
from classguard.models.devices import pick_device
from classguard.models.loading import load_networks
from classguard.models.network import Network
from classguard.models.weights import weights_digest
from classguard.runs.settings import SetupSettings

PROBE = 16  # images that are read to settle and check the frame
SAMPLE = 256


@dataclass(frozen=True)
class Overview:
    """What to show of a set-up before a run."""

    class_names: tuple[str, ...]
    text: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Setup:
    name: str
    classifier: Classifier
    digest: str
    reader: Reader
    shape: tuple[int, int, int]
    settled: Mapping[str, Any]  # settings that give this set-up again with no choice left
    notes: tuple[str, ...]

    def overview(self) -> Overview:
        """Includes the top-1 accuracy on a few batches."""
        count = min(SAMPLE, max(PROBE, 4 * self.classifier.batch_size))
        images, labels = _labelled_sample(self.reader, count, self.classifier.device)
        right = self.classifier.logits(images).argmax(1) == labels
        text = f"{self.name}, {len(self.reader.images):,} images."
        if len(labels):
            text += f" {right.float().mean():.0%} right on a sample of {len(labels)}."
        return Overview(self.reader.labels.classes.names, text, self.notes)


@torch.inference_mode(False)  # weights copied in inference mode could not carry a gradient
def set_up(settings: SetupSettings, model: nn.Module | None = None, data: object = None) -> Setup:
    """Load what the settings name. A `model` or `data` from Python takes the place of either."""
    device = pick_device(settings.device)
    images = load_images(settings, data)
    networks = load_networks(settings, model)
    network = networks[0]
    frame, probe, classifier = _first_contact(network, images, device, settings.batch_size)
    labels = map_labels(images, _classes(settings, network), classifier.classes)
    reader = Reader(images, frame, labels)
    notes = [labels.how]
    if len(networks) > 1:
        network, note = best_reading(networks, *_labelled_sample(reader, SAMPLE, device))
        classifier = Classifier(network.module(), probe, settings.batch_size)
        notes.append(note)
    settled = {**network.settled, "data": images.source}
    channels, height, width = probe.shape[1:]
    digest = weights_digest(network.module())
    shape = channels, height, width
    return Setup(network.name, classifier, digest, reader, shape, settled, tuple(notes))


def _classes(settings: SetupSettings, network: Network) -> Classes | None:
    names = settings.class_names
    if names is not None:
        return Classes(read_class_names(names) if isinstance(names, str) else names)
    return Classes(network.class_names, network.aliases) if network.class_names else None


def _first_contact(
    network: Network, images: ImageSet, device: torch.device, batch_size: int | None
) -> tuple[Frame, Tensor, Classifier]:
    """Run the model on real images. What it does not say of its input, they decide."""
    sample = _readable_sample(images, network.frame.channels)
    frame = replace(network.frame, size=network.frame.size or sample[0].shape[:2])
    channels = frame.channels or max(pixels.shape[2] for pixels in sample)

    def attempt(frame: Frame) -> tuple[Frame, Tensor, Classifier]:
        probe = torch.from_numpy(np.stack([fitted(pixels, frame) for pixels in sample])[:2])
        network.check_channels(probe.shape[1])
        probe = probe.to(device)
        return frame, probe, Classifier(network.module(), probe, batch_size)

    try:
        return attempt(replace(frame, channels=channels))
    except InputError:
        if frame.channels is None:  # grey files for a colour model, or the reverse
            with suppress(InputError):
                return attempt(replace(frame, channels=1 if channels == 3 else 3))
        raise


def _readable_sample(images: ImageSet, channels: int | None) -> list[Pixels]:
    sample, problem = [], ""
    for index in _sample_indices(images, SAMPLE):
        try:
            pixels = images.pixels(index, channels)
            fitted(pixels, Frame())
            sample.append(pixels)
        except InputError:
            raise
        except Exception as error:
            problem = summary(error)
        if len(sample) == PROBE:
            break
    if not sample:
        raise InputError(f"No image of '{images.name}' can be read ({problem}); check the data.")
    return sample


def _labelled_sample(reader: Reader, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    samples = map(reader.read, _sample_indices(reader.images, count))
    usable = [each for each in samples if each.pixels is not None and each.label != UNLABELLED]
    images = torch.from_numpy(np.array([each.pixels for each in usable], np.float32))
    return images.to(device), torch.tensor([each.label for each in usable], device=device)


def _sample_indices(images: ImageSet, count: int) -> list[int]:
    chosen = np.random.default_rng(0).choice(len(images), min(count, len(images)), replace=False)
    return [int(index) for index in chosen]
