"""A subproblem with every ReLU split is a linear programme in ℓ∞, which a solver settles.

The solver is not trusted: it only proposes duals, which are then bounded as any others are.
"""

import numpy as np
import scipy
import torch
from torch import Tensor

from classguard.bounds.subproblems import MarginBounder, Subproblems

SECONDS = 2.0  # for which the solver may hold up a Stop
LEAST_SHARE = 1e-6  # of the rivals; they have none if the splits contradict each other


def solve(bounder: MarginBounder, leaf: Subproblems, goal: float) -> tuple[Subproblems, Tensor]:
    """The `leaf` (one row) with its best duals, and the point that best refutes it.

    It minimises the worst violation of the constraints that a witness in the leaf would meet. If
    that is positive there is no witness, and the multipliers prove it.
    """
    low, high = (end[0].cpu().numpy() for end in bounder.ball.ranges[bounder.network.pixels])
    matrix, offsets = (each.cpu().double().numpy() for each in bounder.constraints(leaf))
    offsets[bounder.network.size :] -= goal
    if not (np.isfinite(matrix).all() and np.isfinite(offsets).all()):
        return leaf, bounder.ball.images
    found = scipy.optimize.linprog(
        np.r_[np.zeros(len(low)), 1],
        np.c_[matrix, -np.ones(len(matrix))],
        -offsets,
        bounds=np.c_[np.r_[low, -np.inf], np.r_[high, np.inf]],
        options={"time_limit": SECONDS},
    )
    if not found.success or found.x is None:
        return leaf, bounder.ball.images
    multipliers = (-found.ineqlin.marginals).clip(0)
    multipliers /= max(multipliers[bounder.network.size :].sum(), LEAST_SHARE)
    duals, point = (
        torch.tensor(each[None], dtype=torch.float32, device=leaf.duals.device)
        for each in (multipliers, found.x[:-1])
    )
    leaf = leaf._replace(duals=duals)
    return leaf._replace(bound=leaf.bound.fmax(bounder.bounds(leaf))), point
