"""The two moves of the nearest-witness search: a gradient and a verdict. See docs/methods.md.

Each image climbs its margin inside a ball of its own, whose radius follows the estimate of its
distance. Nothing here is random, and no image's path depends on another's.
"""

from dataclasses import replace

import torch
from torch import Tensor

from classguard.attacks.norms import TINY, Norm, just_inside, per_image
from classguard.models.classifier import Classifier
from classguard.protection.search.linearization import OPENING, Linearization, linearize
from classguard.protection.search.state import SearchState
from classguard.protection.search.witnesses import clearly_inside

CYCLE = 10  # steps after which the stride is long again, to leave a poor local peak
MOST_STEPS = 4 * CYCLE
MOMENTUM = 0.35
TOLERANCE = 0.11  # how far a distance may exceed its estimate
LINEAR_TOLERANCE = 0.015  # and its lower bound, on a linear model
MOST_BLUR = 0.04  # of the radius, beyond which a twin cannot place the boundary without verdicts
HOPE = 0.17  # the share of the slack that one more step can be counted on to save


def advance(model: Classifier, before: SearchState, norm: Norm, sizes: Tensor) -> SearchState:
    """Take one gradient. It reads no result, so a GPU need not wait."""
    local, steps = linearize(model, before, norm), before.steps
    lost = ((local.turning / local.size.clamp_min(TINY) - 0.7) / 0.25).clamp(0, 1)
    gradient_noise = torch.maximum(0.95 * before.gradient_noise, lost * (steps > 0))
    state = replace(
        _keep_nearer(before, local.inside & local.sure, local.size),
        momentum=per_image(MOMENTUM * (1 + gradient_noise), local.uphill) * before.momentum
        + local.uphill,
        misses=torch.where(local.inside, 0, before.misses + (steps > OPENING)),
        offset=local.offset,
        gradient_noise=gradient_noise,
        nonlinearity=torch.maximum(before.nonlinearity, local.nonlinearity),
    )
    found = state.distance.isfinite()
    below, contested = _contest(state, local, state.distance, sizes)
    refined = found & _refined(state, local, state.distance)
    beyond = ~found & (steps > OPENING)
    done = local.broken | (steps + 1 >= MOST_STEPS) | ((refined | beyond) & ~contested)

    radius = _next_radius(state, local).clamp_min(1e-6).minimum(sizes[-1])
    close = refined | ((radius - below).abs() < 0.18 * below)
    decisive = found & contested & close & ((radius > below) | (state.misses > 0))
    radius = just_inside(torch.where(decisive, below, radius))

    # A witness needs a verdict anyway, so a point that should be the last gets no gradient.
    closing = _refined(state, local, radius) & ~_contest(state, local, radius, sizes)[1]
    closing &= (steps > 0) & (local.boundary - HOPE * local.slack <= radius)
    blurred = (local.inside & ~local.sure) | (local.blur > MOST_BLUR * radius)
    return replace(
        state,
        point=_next_point(state, local, norm, radius),
        exact_logits=torch.full_like(before.exact_logits, torch.nan),
        steps=steps + 1,
        asking=(closing | blurred) & ~done,
        closing=closing,
        done=done,
        broken=local.broken,
    )


def verify(model: Classifier, before: SearchState, norm: Norm) -> SearchState:
    """Ask the user's own model about each point."""
    exact_logits = model.logits(before.point)
    inside = clearly_inside(exact_logits, before.targets, caution=2)
    judged = replace(
        before,
        exact_logits=exact_logits,
        asking=torch.zeros_like(inside),
        done=inside & before.closing,
    )
    return _keep_nearer(judged, inside, norm.measure(before.point - before.images))


def _keep_nearer(state: SearchState, inside: Tensor, size: Tensor) -> SearchState:
    nearer = inside & (size < state.distance)
    return replace(
        state,
        witness=state.point.where(per_image(nearer, state.point), state.witness),
        witness_logits=state.exact_logits.where(nearer[:, None], state.witness_logits),
        distance=size.where(nearer, state.distance),
    )


def _contest(
    state: SearchState, local: Linearization, distance: Tensor, sizes: Tensor
) -> tuple[Tensor, Tensor]:
    """The next listed ε below `distance`, and whether it is within reach.

    It decides a cell of the table, so it is fought for. Early gradients understate the reach, and
    get more benefit of the doubt.
    """
    below = torch.where(sizes < (distance * (1 + 5e-6))[:, None], sizes, 0).amax(1)
    reach = local.boundary - (0.6 + 3.5 / (state.steps + 1)) * local.slack
    return below, (below > 0) & (reach <= below)


def _refined(state: SearchState, local: Linearization, distance: Tensor) -> Tensor:
    """On a network about half of the slack is there to be had, and on a linear model all of it."""
    estimate, bound = local.boundary - local.slack / 2, local.boundary - local.slack
    near_bound = 1 - bound / distance <= LINEAR_TOLERANCE + 6 * state.nonlinearity
    return near_bound & (1 - estimate / distance <= TOLERANCE)


def _next_radius(state: SearchState, local: Linearization) -> Tensor:
    """At first the estimate itself, where gradients are most telling; then just past the
    boundary, and further past it with each miss. On rugged ground a miss is the direction's fault,
    and a larger ball would only be more rugged."""
    steps, misses, gradient_noise = state.steps, state.misses, state.gradient_noise
    allowance = torch.where(steps < OPENING, -0.5, (0.2 * misses - HOPE) * (1 - gradient_noise))
    radius = local.boundary * (1.005 + 0.005 * misses) + allowance * local.slack
    radius = radius + (local.blur / 2).minimum(0.02 * local.boundary)
    radius = radius.lerp(radius.minimum(1.2 * local.size), gradient_noise)
    radius = torch.where(steps == 0, 0.97 * radius, radius.clamp(local.size / 2, local.size * 2))
    return torch.minimum(radius, 0.998 * state.distance)


def _next_point(state: SearchState, local: Linearization, norm: Norm, radius: Tensor) -> Tensor:
    steps = state.steps
    age = torch.where(
        state.nonlinearity < 1e-3, steps, steps % CYCLE
    )  # a linear model has one peak
    step_size = radius * (0.1 + 2.2 / (1 + age / 2) ** 1.35)
    step_size = step_size.lerp(step_size.minimum(0.6 * radius), state.gradient_noise)
    # The last two cycles settle on the ridge between rival classes.
    step_size = step_size * 0.3 ** (steps % MOST_STEPS // CYCLE - 1).clamp_min(0)
    change = state.point - state.images
    change.mul_(per_image(radius / local.size.clamp_min(TINY), change))
    change.addcmul_(per_image(step_size, change), norm.ascent(state.momentum))
    return norm.project(change, radius).add_(state.images).clamp_(0, 1)
