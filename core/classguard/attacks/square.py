"""Square Attack, which needs only outputs (Andriushchenko et al. 2020, arXiv:1912.00049)."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.attacker import AttackBatch
from classguard.attacks.best import Best, Forward, Success
from classguard.attacks.norms import L2, TINY, Norm, just_inside, per_image
from classguard.models.shared_calls import shared
from classguard.steps import Steps

FIRST_SHARE = 0.8  # of the pixels, in a square; AutoAttack's value
HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)  # the queries after which it halves
DRAWN_AHEAD = 64  # queries whose random numbers are sent to the device together
TILES = 5  # along each side of the ℓ2 start


def square_attack(batch: AttackBatch) -> Steps[Tensor]:
    """It spends every query, since a first success lies at the boundary, and is easily rejected."""
    forward, threat = batch.model.for_votes().logits, (batch.targets, batch.norm, batch.eps)
    best = yield from square(forward, batch.images, *threat, batch.steps, batch.randoms)
    return best.points


def square(
    forward: Forward,
    images: Tensor,
    targets: Tensor,
    norm: Norm,
    eps: Tensor,
    queries: int,
    randoms: Sequence[np.random.Generator],
    success: Success | None = None,
    start: Tensor | None = None,
    spent: int = 0,
) -> Steps[Best]:
    """Push each image toward its targets within its own ε, in at most `queries` forward passes.

    An image stops at its first `success`. To go on from an earlier call, perhaps at another ε,
    give its points as `start`, and the queries `spent`, which set the size of the squares.
    """
    radius, euclidean = just_inside(eps), isinstance(norm, L2)
    channels, height, width = images.shape[1:]
    if start is None:
        change = (_tiles if euclidean else _stripes)(images, randoms) * per_image(radius, images)
    else:
        change = norm.project(start - images, radius)
    points = (images + change).clamp(0, 1)
    best = Best.at(points, (yield from shared(forward, points)), targets)
    loss = _loss(best.logits, targets).nan_to_num(-torch.inf)
    ahead = images.new_empty(len(images), DRAWN_AHEAD, 5 + channels)
    for query in range(queries - 1):
        if not len(rows := best.unfinished(success)):
            break
        if not query % DRAWN_AHEAD:  # a finished image draws nothing, whatever the others do
            ahead[rows] = _uniform(
                images, [randoms[row] for row in rows.tolist()], *ahead.shape[1:]
            )
        share = FIRST_SHARE / 2 ** bisect_left(HALVINGS, spent + query)
        side = max(1, round(math.sqrt(share * height * width)))
        side = min(max(3, side | 1) if euclidean else side, height, width)
        clean, draws = images[rows], ahead[rows, query % DRAWN_AHEAD]
        propose = _move_mass if euclidean else _recolour
        trial = propose(clean, points[rows], radius[rows], side, draws)
        logits = yield from shared(forward, trial)
        best.offer(trial, logits, rows)
        value = _loss(logits, targets[rows])
        keep = value >= loss[rows]  # ties too, so that it can cross a model's flat regions
        points[rows] = torch.where(per_image(keep, trial), trial, points[rows])
        loss[rows] = torch.where(keep, value, loss[rows])
    return best


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The paper's margin for an untargeted attack, and its cross-entropy for a targeted one."""
    others = logits.masked_fill(targets, -torch.inf).logsumexp(1)
    return logits.masked_fill(~targets, -torch.inf).amax(1) - others


def _uniform(images: Tensor, randoms: Sequence[np.random.Generator], *shape: int) -> Tensor:
    draws = np.stack([random.random(shape, np.float32) for random in randoms])
    return torch.from_numpy(draws).to(images.device)


def _signs(draws: Tensor) -> Tensor:
    return torch.where(draws < 0.5, -1.0, 1.0)


def _window(images: Tensor, side: int, draws: Tensor) -> Tensor:
    """Images × channels × side²: the flat pixel positions of a square placed by two `draws`."""
    channels, height, width = images.shape[1:]
    top, left = (
        (draws[:, 0] * (height - side + 1)).long(),
        (draws[:, 1] * (width - side + 1)).long(),
    )
    along = torch.arange(side, device=images.device)
    offsets = (along[:, None] * width + along).flatten()
    return ((top * width + left)[:, None, None] + offsets).expand(-1, channels, -1)


def _stripes(images: Tensor, randoms: Sequence[np.random.Generator]) -> Tensor:
    return _signs(_uniform(images, randoms, images.shape[1], 1, images.shape[3]))


def _recolour(clean: Tensor, points: Tensor, radius: Tensor, side: int, draws: Tensor) -> Tensor:
    """The paper's Algorithm 2: in one square, each channel goes to +ε or −ε."""
    window, flat = _window(clean, side, draws), points.flatten(2)
    under, colour = clean.flatten(2).gather(2, window), radius[:, None] * _signs(draws[:, 5:])
    painted, opposite = ((under + each[..., None]).clamp(0, 1) for each in (colour, -colour))
    wasted = (painted == flat.gather(2, window)).flatten(1).all(1)
    painted = torch.where(per_image(wasted, painted), opposite, painted)
    return flat.scatter(2, window, painted).view_as(points)


def _unit(values: Tensor) -> Tensor:
    unit: Tensor = values / values.norm(dim=-1, keepdim=True).clamp_min(TINY)
    return unit


@lru_cache(16)
def _dipole(side: int) -> Tensor:
    """The paper's η: a peak above a trough, each of nested rectangles, with an ℓ2 norm of 1."""

    def peak(height: int) -> Tensor:
        down, across = ((torch.arange(each) - each // 2).abs() for each in (height, side))
        layers = torch.arange(side // 2 + 1, 0, -1) ** -2.0
        return _unit(layers.cumsum(0).flip(0)[torch.maximum(down[:, None], across)].flatten())

    return _unit(torch.cat([peak(side // 2), -peak(side - side // 2)])).view(side, side)


def _tiles(images: Tensor, randoms: Sequence[np.random.Generator]) -> Tensor:
    channels, height, width = images.shape[1:]
    side = max(1, min(height, width) // TILES)
    down, across = -(-height // side), -(-width // side)
    signs = _signs(_uniform(images, randoms, channels, down, 1, across, 1))
    tiled = (signs * _dipole(side).to(images.device)[:, None]).flatten(4).flatten(2, 3)
    return L2().ascent(tiled[..., :height, :width])


def _move_mass(clean: Tensor, points: Tensor, radius: Tensor, side: int, draws: Tensor) -> Tensor:
    """The paper's Algorithm 3: one square is emptied, and its budget is spent in another."""
    change, dipole = (points - clean).flatten(2), _dipole(side).to(clean.device)
    filled, emptied = _window(clean, side, draws), _window(clean, side, draws[:, 2:])
    pattern = torch.where(draws[:, 4, None] < 0.5, dipole.flatten(), dipole.T.flatten())
    direction = pattern[:, None] * _signs(draws[:, 5:, None]) + _unit(change.gather(2, filled))
    rest = change.scatter(2, emptied, 0).scatter(2, filled, 0)
    before, after = change.square().sum(2), rest.square().sum(2)
    unused = (radius.square() - before.sum(1)).clamp_min(0)[:, None] / clean.shape[1]
    budget = (before - after + unused).clamp_min(0).sqrt()
    moved = rest.scatter(2, filled, _unit(direction) * budget[..., None]).view_as(points)
    return (clean + L2().project(moved, radius)).clamp(0, 1)
