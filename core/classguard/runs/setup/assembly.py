"""Bringing a model and a dataset together."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from classguard.allocator import free_a_large_block
from classguard.data.batches import Reader
from classguard.data.classes import Classes, read_classes
from classguard.data.imageset import ImageSet
from classguard.data.loading import load_images
from classguard.data.mapping import LabelMap, map_labels
from classguard.errors import InputError, needing_memory
from classguard.models.devices import pick_device
from classguard.models.loading import load_networks
from classguard.models.network import Network
from classguard.models.quantized import is_quantized
from classguard.models.remembered import recalled
from classguard.models.returned import SeveralOutputsError
from classguard.protection.search.guidance import choose_guidance
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.classifiers import Classifiers
from classguard.runs.setup.first_pass import (
    ImageStats,
    first_pass,
    has_two_classes,
    with_each_output,
)
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.probe_set import ProbeSet
from classguard.runs.setup.processor_check import check_processor
from classguard.runs.setup.ranking import Ranker
from classguard.smoothing.denoisers import load_denoiser


@torch.inference_mode(False)  # weights copied in inference mode could not carry a gradient
def set_up(
    settings: SetupSettings,
    model: nn.Module | None = None,
    data: object = None,
    denoiser: nn.Module | None = None,
    labels: LabelMap | None = None,
) -> Setup:
    """Load what the settings name. A Python object replaces the setting of the same name.

    `labels` are those of a stored run, whose settings are complete as they stand.
    """
    needs_gradients = getattr(settings, "needs_gradients", True)
    settings = SetupSettings.of(settings)
    settings, recalled_from = (settings, None) if labels or model else recalled(settings)
    pick_device(settings.device)  # refused before a long download
    networks = load_networks(settings, model)
    if labels is None:
        check_processor(networks[0])
    setup = bring_together(settings, networks, load_images(settings, data), denoiser, labels)
    setup = replace(setup, recalled_from=recalled_from)
    return setup if needs_gradients else setup.guided_by(None)


@needing_memory()
def bring_together(
    settings: SetupSettings,
    networks: Sequence[Network],
    images: ImageSet,
    denoiser: nn.Module | None = None,
    labels: LabelMap | None = None,
) -> Setup:
    """Choose the reading of the model that suits these images."""
    device, classifiers = _device(settings, networks[0]), Classifiers()
    if device.type == "cpu":
        free_a_large_block()
    stats, names = ImageStats.of(images, networks[0].frame.channels), named_classes(settings)
    networks = [_with_settings(each, settings) for each in networks]
    try:
        readings, choice, model = first_pass(networks, settings, stats, device, classifiers)
    except SeveralOutputsError as error:
        networks = with_each_output(networks, error, names, images.labels)
        readings, choice, model = first_pass(networks, settings, stats, device, classifiers)
    network, stored = readings.network(choice), labels is not None
    count = model.classes - model.multi_label
    if names is None and len(network.class_names or ()) == count:  # else it was fine-tuned
        names = Classes(network.class_names or (), network.aliases)
    labels = labels or map_labels(images.labels, names, count, settings, model.multi_label)
    reader = Reader(images, network.frame, labels)
    if not len(reader.indices):
        raise InputError("No image is of a class in the subset; check the data.")
    matched = images.labels.values is None or has_two_classes(reader.outputs[reader.indices])
    # Raw logits do not show that a model is single-label, so only True is written in the settings.
    found = {"multi_label": True} if (multi := model.multi_label) else {}
    networks = [replace(n, multi_label=multi, settled={**n.settled, **found}) for n in networks]
    readings = replace(readings, networks=networks, labelled=stats.labelled and matched)
    classifiers.subset = labels.subset
    ranker = Ranker(readings, ProbeSet(reader, device), classifiers)
    choice, ranking = (choice, []) if stored else ranker.best(choice)
    network = readings.network(choice)
    probes = ProbeSet(replace(reader, frame=network.frame), device)
    files = {
        name: str(Path(value).expanduser().absolute())
        for name in ("labels", "class_names", "label_map")
        if isinstance(value := getattr(settings, name), str)
    }
    loaded_denoiser = load_denoiser(settings, settings.trust, denoiser)
    files |= {"denoiser": loaded_denoiser.source} if loaded_denoiser else {}
    sources = {**files, "data": images.source, "white": settings.white or images.white}
    classifier = classifiers(network, probes.batch[0], settings.batch_size, settings.precision)
    return Setup(
        settings.but(**network.settled, **sources, trust=None),
        network,
        classifier,
        probes.reader,
        probes,
        ranking,
        ranker,
        choice,
        stats.originals[0],
        loaded_denoiser,
        cache(lambda: choose_guidance(classifier, probes.batch[0])),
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


def _device(settings: SetupSettings, network: Network) -> torch.device:
    """PyTorch's int8 kernels run on the CPU alone."""
    device = pick_device(settings.device)
    if device.type != "cpu" and settings.device == "auto":
        with suppress(InputError):  # the first pass reports a network that cannot be built
            return torch.device("cpu") if is_quantized(network.body()) else device
    return device


def _with_settings(network: Network, settings: SetupSettings) -> Network:
    """The settings win over the source. What classguard trained has exclusive classes."""
    stated = False if network.card else network.multi_label
    return replace(
        network,
        multi_label=stated if settings.multi_label is None else settings.multi_label,
        settled={**network.settled, "output": settings.output or network.output},
    )
