"""Identifying a model by its outputs, since a hash of its weights omits code and constants."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.errors import InputError
from classguard.runs.info import Behaviour
from classguard.runs.setup.loaded import Setup

PATTERNS = 4
TOLERANCE = 2e-3  # of a pattern's largest logit; devices differ by about a hundredth of that


def reference_patterns(shape: tuple[int, int, int]) -> NDArray[np.float32]:
    """Waves from coarse to fine that differ by channel. Stored guards rely on this formula."""
    channels, height, width = shape
    pattern, channel, row, column = np.ogrid[:PATTERNS, :channels, :height, :width]
    across = np.sin((2 + 5 * pattern) * (column + 0.5) / width + 2 * channel + pattern)
    down = np.cos((3 + 3 * pattern**2) * (row + 0.5) / height - channel * pattern)
    return (0.5 + 0.25 * across + 0.2 * down * np.cos(pattern * across)).astype(np.float32)


def behaviour(setup: Setup, sigmas: Sequence[float]) -> Behaviour:
    """The logits on the reference patterns, by σ of the denoiser in front. 0 is the model alone."""
    model = setup.classifier.guided_by(None)
    images = torch.from_numpy(reference_patterns(setup.shape)).to(model.device)
    denoised = {sigma: setup.under_noise(model, sigma) for sigma in sigmas if setup.denoiser}
    return {
        sigma: each.logits(images)[:, model.competing].nan_to_num(0, 0, 0).tolist()
        for sigma, each in ({0.0: model} | denoised).items()
    }


def check_behaviour(setup: Setup, stored: Behaviour) -> None:
    """One pattern may differ, since rounding can flip a step in a binarized or quantized model."""
    for sigma, now in behaviour(setup, [each for each in stored if each]).items():
        if sum(not _alike(*pair) for pair in zip(now, stored[sigma], strict=False)) > 1:
            raise InputError(
                f"The {'denoiser' if sigma else 'model'} gives other outputs than it did before, "
                "so its code, preprocessing or weights have changed; give the one that was used, "
                "or start a new run."
            )


def _alike(now: Sequence[float], before: Sequence[float]) -> bool:
    allowed = TOLERANCE * max(map(abs, before), default=0) + 1e-5
    return len(now) == len(before) and np.allclose(now, before, rtol=0, atol=allowed)
