"""The first noisy copies that smoothing drew of an image, denoised and classified."""

from dataclasses import dataclass

import torch

from classguard.runs.proving import noise_seed
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import Array
from classguard.smoothing.sampling import Noise

COPIES = 3


@dataclass(frozen=True)
class NoisySample:
    """The pictures are clipped to [0, 1] for display. The model sees them unclipped."""

    noisy: Array
    denoised: Array | None
    vote: int


def noisy_samples(
    setup: Setup,
    settings: RunSettings,
    protected: tuple[int, ...] | None,
    image: Array,
    index: int,
    attack: int,
    place: int,
) -> list[NoisySample]:
    """`image` is the one at `index` after `attack`, and `place` picks the σ."""
    sigma = settings.sigmas[place]
    classifier = setup.operating_at(protected, settings.threshold)
    seed = noise_seed(settings.seed, index, attack, place)
    noise = Noise(torch.tensor(image, device=classifier.device), sigma, seed)
    noisy = torch.cat([noise.draw(noise.piece) for _ in range(COPIES)])[:COPIES]
    with torch.no_grad():
        seen = setup.under_noise(classifier, sigma).denoised(noisy)
    votes = classifier.logits(seen).argmax(1).tolist()
    before, after = (each.clamp(0, 1).cpu().numpy() for each in (noisy, seen))
    return [
        NoisySample(before[copy], after[copy] if setup.denoiser else None, vote)
        for copy, vote in enumerate(votes)
    ]
