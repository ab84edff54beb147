"""Bringing a model and a dataset together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from classguard.data.batches import Reader
from classguard.data.classes import Classes, read_classes
from classguard.data.fitting import fitted
from classguard.data.imageset import ImageSet, Pixels
from classguard.data.loading import load_images
from classguard.data.mapping import LabelMap, map_labels
from classguard.errors import InputError, summary
from classguard.frames import Frame
from classguard.imagenet import preset_classes
from classguard.models.classifier import Classifier
from classguard.models.devices import pick_device
from classguard.models.loading import load_networks
from classguard.models.network import Network
from classguard.models.readings import readings
from classguard.models.remembered import recalled, remember
from classguard.models.weights import weights_digest
from classguard.runs.settings import SetupSettings, as_text
from classguard.runs.trial import Scored, Trial
from classguard.smoothing.denoisers import Denoiser, load_denoiser

PROBE = 16  # images that are read to settle the frame


@dataclass(frozen=True)
class Setup:
    settings: SetupSettings  # with no choice left open, and no consent
    network: Network
    classifier: Classifier
    reader: Reader
    trial: Trial
    ranking: Sequence[Scored]  # if there was more than one reading to choose from
    rivals: Sequence[Network]  # readings that the source or the settings rule out
    original: Pixels  # one image, before it is fitted to the frame
    denoiser: Denoiser | None
    recalled_from: Path | None = None

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.network.module())

    @cached_property
    def data_digest(self) -> str:
        return self.reader.images.digest()

    @property
    def held_out(self) -> int | None:
        """How many images training set aside, if the model or its denoiser learnt from these."""
        cards = filter(None, (self.network.card, self.denoiser.card if self.denoiser else None))
        counts = (card.held_out.get(self.data_digest) for card in cards)
        return min((count for count in counts if count is not None), default=None)

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.trial.sample(self.reader.frame)[0].shape[1:]
        return channels, height, width

    @cached_property
    def scored(self) -> Scored:
        """How the chosen reading does on the trial's sample."""
        images, labels = self.trial.sample(self.reader.frame)
        if self.ranking and len(self.ranking[0].labels) == len(labels):
            return self.ranking[0]
        return Scored(self.network, self.classifier.logits(images), labels)

    @property
    def summary(self) -> str:
        return f"{self.network.name}, on {len(self.reader.indices):,} images."

    @cached_property
    def preset_protected(self) -> tuple[int, ...]:
        preset = self.settings.preset
        return self.reader.labels.classes.select(preset_classes(preset)[1] if preset else ())

    def remember(self) -> Path:
        """Save what was settled about the model beside it, to be found next time."""
        names = self.reader.labels.classes.names
        own = self.network.class_names or tuple(map(str, range(len(names))))
        return remember(self.settings, class_names=None if names == own else names)

    def operating_at(self, protected: Sequence[int] | None, threshold: float | None) -> Classifier:
        """The classifier, with the user's operating point."""
        flagged = self.classifier.mask(protected or ())
        return self.classifier.with_head(
            replace(self.classifier.head, flagged=flagged, threshold=threshold)
        )

    def under_noise(self, classifier: Classifier, sigma: float) -> Classifier:
        """What votes on the noisy copies."""
        return classifier.behind(self.denoiser.at(sigma)) if self.denoiser else classifier


@torch.inference_mode(False)  # weights copied in inference mode could not carry a gradient
def set_up(
    settings: SetupSettings,
    model: nn.Module | None = None,
    data: object = None,
    denoiser: nn.Module | None = None,
    labels: LabelMap | None = None,
) -> Setup:
    """Load what the settings name. An object from Python takes the place of its namesake.

    `labels` are those of a stored run, whose settings are complete as they stand.
    """
    settings = SetupSettings.of(settings)
    settings, recalled_from = (settings, None) if labels or model else recalled(settings)
    pick_device(settings.device)  # refused before a long download
    networks = load_networks(settings, model)
    setup = bring_together(settings, networks, load_images(settings, data), denoiser, labels)
    return replace(setup, recalled_from=recalled_from)


def bring_together(
    settings: SetupSettings,
    networks: Sequence[Network],
    images: ImageSet,
    denoiser: nn.Module | None = None,
    labels: LabelMap | None = None,
) -> Setup:
    """Choose the reading of the model that suits these images."""
    device = pick_device(settings.device)
    sample = readable_sample(images, networks[0].frame.channels)
    sizes = {(pixels.shape[0], pixels.shape[1]) for pixels in sample}
    channels = max(pixels.shape[2] for pixels in sample)
    native = None if len(sizes) > 1 else sizes.pop()
    allowed, rivals = readings(networks, settings, channels, native)
    network, frame, outputs = _first_contact(allowed, sample, device)
    labels = labels or map_labels(
        images.labels, _classes(settings, network, outputs), outputs, settings
    )
    reader = Reader(images, frame, labels)
    if not len(reader.indices):
        raise InputError("No image is of a class in the subset; check the data.")
    trial = Trial(reader, device)
    ranking = trial.rank(allowed) if len(allowed) > 1 else []
    if len(ranking) > 1 and not len(ranking[0].belief):
        raise InputError(_undecidable([each.network for each in ranking]))
    network = ranking[0].network if ranking else network
    files = {
        name: str(Path(value).expanduser().absolute())
        for name in ("labels", "class_names", "label_map")
        if isinstance(value := getattr(settings, name), str)
    }
    front = load_denoiser(settings, settings.trust, denoiser)
    files |= {"denoiser": front.source} if front else {}
    return Setup(
        settings.but(**network.settled, **files, data=images.source, trust=None),
        network,
        trial.classifier(network, settings.batch_size, settings.precision),
        replace(reader, frame=trial.frame(network)),
        trial,
        ranking,
        rivals,
        sample[0],
        front,
    )


def open_alone(values: Mapping[str, Any]) -> None:
    """Open the model or the data while the other is not yet named, to refuse a bad file early."""
    settings = SetupSettings.parse(
        {**values, "model": values["model"] or "", "data": values["data"] or ""}
    )
    if settings.model:
        load_networks(settings)
    if settings.data:
        load_images(settings)


def named_classes(settings: SetupSettings) -> Classes | None:
    if (names := settings.class_names) is None:
        return None
    return read_classes(names) if isinstance(names, str) else Classes(names)


def _classes(settings: SetupSettings, network: Network, outputs: int) -> Classes | None:
    if (named := named_classes(settings)) is not None:
        return named
    if network.class_names and len(network.class_names) == outputs:  # else it was fine-tuned
        return Classes(network.class_names, network.aliases)
    return None


def _first_contact(
    networks: Sequence[Network], sample: Sequence[Pixels], device: torch.device
) -> tuple[Network, Frame, int]:
    """The first reading that runs on real images, its frame, and its number of outputs.

    What it does not say of its input, the images decide; or failing that, the other number of
    channels, as for grey files and a colour model.
    """
    failures = []
    for network in networks:
        own = network.frame
        colours = max(pixels.shape[2] for pixels in sample)
        for channels in [own.channels] if own.channels else [colours, 4 - colours]:
            frame = replace(own, channels=channels, size=own.size or sample[0].shape[:2])
            try:
                probe = torch.from_numpy(np.stack([fitted(each, frame) for each in sample])[:2])
                network.check_channels(channels)
                return network, frame, Classifier(network.module(), probe.to(device)).classes
            except InputError as error:
                failures.append(error)
    raise failures[0]


def readable_sample(images: ImageSet, channels: int | None) -> list[Pixels]:
    sample, problem = [], ""
    for index in np.random.default_rng(0).permutation(len(images))[: 16 * PROBE].tolist():
        try:
            pixels = images.pixels(index, channels)
            fitted(pixels[:1], Frame())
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


def _undecidable(networks: Sequence[Network]) -> str:
    flags = []
    for name in ("arch", "shortcut", "size", "mean"):
        values = dict.fromkeys(as_text(name, network.settled.get(name)) for network in networks)
        if len(values) > 1:
            flags.append(
                "--mean and --std" if name == "mean" else f"--{name} ({' or '.join(values)})"
            )
    return (
        "The file does not say how the model was trained, and there are no labels to tell by; "
        f"give {', '.join(flags)}."
    )
