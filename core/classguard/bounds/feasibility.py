"""A quick estimate of whether bounds can certify any image. It is not itself a proof."""

import time

from torch import Tensor

from classguard.bounds.radii import Bounder
from classguard.steps import finish

TIME_LIMIT = 1.5  # seconds, after which no further image is tried


def can_prove(
    bounder: Bounder, images: Tensor, logits: Tensor, targets: Tensor, eps: float
) -> bool:
    """Tries the images in their order, so those that stand the best chance should be first."""
    began = time.perf_counter()
    for one in zip(images.split(1), logits.argmax(1).split(1), targets.split(1), strict=True):
        if finish(bounder.in_float32(bounder.rough_surplus(bounder.claims(*one), eps))) > 0:
            return True
        if time.perf_counter() - began > TIME_LIMIT:
            break
    return False
