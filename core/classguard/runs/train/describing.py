"""The card that lets a trained model open with no further settings."""

from contextlib import suppress
from dataclasses import asdict

import numpy as np
import torch

from classguard.data.fingerprints import packed, unpacked
from classguard.models.card import DENOISER, ModelCard
from classguard.models.checkpoints.loading import described
from classguard.runs.preflight.unseen import Indices
from classguard.runs.setup.classifiers import Classifiers
from classguard.runs.setup.loaded import Setup
from classguard.runs.train.settings import TrainSettings
from classguard.training.settings import RecipeSettings, ScheduleSettings

MOST_LEARNT = 10**7  # fingerprints; safetensors refuses a header of over 100 MB


def card_for(settings: TrainSettings, setup: Setup, learning: Indices) -> ModelCard:
    """It names no file but the code or the graph that the weights cannot do without."""
    network, (mean, std) = setup.network, setup.network.normalisation
    earlier = (setup.denoiser and setup.denoiser.card) if settings.denoises else network.card
    held = dict(earlier.held_out) if earlier else {}
    held[setup.data_digest] = min(settings.holdout or 0, held.get(setup.data_digest, 10**18))
    learnt = np.r_[setup.fingerprints.of(learning), unpacked(earlier.learnt if earlier else "")]
    about = {*RecipeSettings.model_fields, *ScheduleSettings.model_fields, "precision", "seed"}
    names = setup.labels.classes
    card = ModelCard(
        **asdict(setup.reader.frame),
        arch=DENOISER,
        classes=(),
        held_out=held,
        learnt=packed(learnt[:MOST_LEARNT]),
        training=settings.model_dump(mode="json", include=about, exclude_none=True),
    )
    if settings.denoises:
        return card
    if names.names != tuple(map(str, range(len(names.names)))):
        card = card.model_copy(update={"classes": names.names, "aliases": names.aliases})
    inputs = {"mean": mean, "std": std, "channel_order": network.channel_order}
    card = card.model_copy(update={**inputs, "output": setup.settings.output})
    if earlier and not settings.weights:
        built = earlier.model_dump(include={"arch", "arch_options", "shortcut", "base"})
        return card.model_copy(update=built)
    source = setup.settings.model
    arch = network.settled.get("arch") or _zoo_name(source)
    shortcut, options = network.settled.get("shortcut"), network.settled.get("arch_options", {})
    alone = card.model_copy(update={"arch": arch, "arch_options": options, "shortcut": shortcut})
    if not source or _rebuilds(alone, setup):
        return alone
    return card.model_copy(update={"arch": "", "base": source})


def _zoo_name(source: str) -> str:
    library, _, name = source.partition(":")
    return source.lower().partition(".")[0] if library.lower() == "torchvision" else f"timm:{name}"


def _rebuilds(card: ModelCard, setup: Setup) -> bool:
    """Whether the architecture's name alone brings the same model back."""
    images = setup.images[:2]
    with suppress(Exception):  # it has no name, or was built with options of its own
        rebuilt = described("", setup.network.body().state_dict(), card, _no_base)
        candidate = Classifiers()(rebuilt, images).with_head(setup.classifier.head)
        ours, theirs = (each.logits_in_one_batch(images) for each in (candidate, setup.classifier))
        return torch.allclose(ours, theirs, atol=1e-3)
    return False


def _no_base(source: str, _weights: object) -> torch.nn.Module:
    raise LookupError(source)
