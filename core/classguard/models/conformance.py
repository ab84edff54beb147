"""Whether a converted model computes what its source's own runtime does."""

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from classguard.models.devices import full_precision
from classguard.models.network import Network

TOLERANCE = 1e-3  # as a share of an output's largest value
HALF_TOLERANCE = 3e-2  # where the runtime computes in float16
MOST_DIFFERING = 0.25  # of the images, since rounding may flip a step, as in a binarized network


def mismatch(network: Network, images: Tensor) -> float | None:
    """The largest difference from the reference's outputs, or None if they agree or it has none.

    `images` are in [0, 1], on the device of the network's body.
    """
    if network.reference is None or not len(images):
        return None
    body, differences = network.body(), []
    with torch.no_grad(), full_precision(images.device):
        given = nn.Sequential(*network.preprocessing()).to(images.device)(images)
        for image in given.split(1):
            wanted, got = tree_leaves(network.reference(image)), tree_leaves(body(image.clone()))
            differences.append(max(map(_difference, got, wanted)))
    differing = sum(each > 0 for each in differences)
    return max(differences) if differing > MOST_DIFFERING * len(images) else None


def _difference(got: Tensor, wanted: Tensor) -> float:
    """0 if it is within the tolerance."""
    if got.numel() != wanted.numel():
        return torch.inf
    share = HALF_TOLERANCE if wanted.dtype == torch.float16 else TOLERANCE
    got, wanted = got.cpu().float().flatten(), wanted.cpu().float().flatten()
    scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) if len(wanted) else 0
    close = torch.isclose(got, wanted, rtol=0, atol=share * scale + 1e-6, equal_nan=True)
    return 0 if close.all() else float((got - wanted)[~close].abs().nan_to_num(torch.inf).max())
