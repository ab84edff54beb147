"""Whether a model gives one image different outputs."""

import pickle
import random
import time

import numpy as np
import torch
from torch import Tensor

from classguard.models.classifier import Classifier

MOST_CALLS = 100  # enough to see a change that is made in one call of ten
FEW_CALLS, TIME_LIMIT = 16, 0.2  # and seconds, for a model that draws from no usual generator


def is_erratic(classifier: Classifier, images: Tensor) -> bool:
    """Whether an image's logits change from call to call, or with its neighbours in the batch.

    Drawing a random number proves nothing, since some layers draw one and ignore it. It is a
    reason to keep looking: a random flip leaves half of all calls alike.
    """
    before = _random_state(classifier.device)
    alone = classifier.logits_in_one_batch(images[:1])[0]
    draws, began = _random_state(classifier.device) != before, time.perf_counter()
    for call in range(MOST_CALLS if draws else FEW_CALLS):
        again = classifier.logits_in_one_batch(images[: 1 if call else 3])[0]
        usable = alone.isfinite() & again.isfinite()
        if (alone - again)[usable].norm() > 1e-3 * alone[usable].norm() + 1e-5:
            return True
        if not draws and time.perf_counter() - began > TIME_LIMIT:
            break
    return False


def _random_state(device: torch.device) -> bytes:
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    tensors = [state.numpy().tobytes() for state in states]
    return pickle.dumps((tensors, random.getstate(), np.random.get_state()))
