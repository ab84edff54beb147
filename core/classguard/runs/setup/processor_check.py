"""Making sure that a Hugging Face model is given the pixels that its own processor would make."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from classguard.data.fitting import fitted
from classguard.errors import InputError
from classguard.models.network import Network
from classguard.models.processors import OWN_WAY, WRAP, ProcessedNetwork

SHAPES = ((300, 420), (500, 260))  # one wide and one tall
TOLERANCE = 2 / 255  # on average; libraries round differently as they resize


def check_processor(network: Network) -> None:
    """Refuse a processor that does more than we read from it. Other networks have none."""
    if not isinstance(network, ProcessedNetwork):
        return
    frame = network.frame
    patches = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    for height, width in [frame.size] if frame.size and not frame.fit else SHAPES:
        picture = Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)
        ours = torch.from_numpy(fitted(np.asarray(picture), frame))[None]
        ours = nn.Sequential(*network.preprocessing())(ours)[0]
        theirs = network.processed(picture)
        std = torch.tensor(network.normalisation[1]).view(-1, 1, 1)
        if ours.shape != theirs.shape or ((ours - theirs) * std).abs().mean() > TOLERANCE:
            raise InputError(f"{OWN_WAY.format(network.name)}; {WRAP}.")
