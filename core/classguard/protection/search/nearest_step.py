"""One step of the nearest-witness search, a targeted minimum-norm attack. See docs/methods.md.

Each image ascends its margin in a ball of its own, whose radius adapts apart from the direction, as
in DDN (Rony et al. 2019, arXiv:1811.09600) and FMN (Pintor et al. 2021, arXiv:2102.12827). Nothing
here is random, and no image's path depends on another's.
"""

from dataclasses import replace

import torch
from torch import Tensor

from classguard.attacks.norms import TINY, Norm, just_inside, per_image
from classguard.models.classifier import Classifier
from classguard.protection.search.config import CONFIG
from classguard.protection.search.linearization import Linearization, linearize
from classguard.protection.search.state import SearchState
from classguard.protection.search.witnesses import clearly_inside

MIN_RADIUS = 1e-6
ROUNDING = 5e-6  # a distance this near to a listed ε, relatively, may be recorded above it


def advance(model: Classifier, before: SearchState, norm: Norm, epsilons: Tensor) -> SearchState:
    """Take one gradient step. No result is read on the host, so a GPU need not synchronise."""
    local, steps = linearize(model, before, norm), before.steps
    state, opened = _record(before, local), steps > CONFIG.opening_steps
    found = state.distance.isfinite()
    below, reachable = _next_listed(state, local, state.distance, epsilons)
    converged = found & _converged(state, local, state.distance)
    finished = (converged | (~found & opened)) & ~reachable
    done = local.failed | (steps + 1 >= CONFIG.max_steps) | finished

    radius = _next_radius(state, local).clamp_min(MIN_RADIUS).minimum(epsilons[-1])
    close = converged | ((radius - below).abs() < CONFIG.snap * below)
    snapped = found & reachable & close & ((radius > below) | (state.misses > 0))
    radius = just_inside(torch.where(snapped, below, radius))

    # A witness must be verified anyway, so a point that should be the last gets no gradient.
    final = _converged(state, local, radius) & ~_next_listed(state, local, radius, epsilons)[1]
    final &= (steps > 0) & (local.boundary - CONFIG.step_gain * local.gap <= radius)
    imprecise = local.boundary_error > CONFIG.max_boundary_error * radius
    return replace(
        state,
        point=_next_point(state, local, norm, radius),
        exact_logits=torch.full_like(before.exact_logits, torch.nan),
        steps=steps + 1,
        waiting=(final | (local.inside & ~local.sure) | imprecise) & ~done,
        final=final,
        done=done,
        failed=local.failed,
    )


def verify(model: Classifier, before: SearchState, norm: Norm) -> SearchState:
    """Evaluate each point on the user's own model, rather than on the surrogate."""
    logits = model.logits(before.point)
    inside = clearly_inside(logits, before.targets, CONFIG.caution)
    verified = replace(
        before, exact_logits=logits, waiting=torch.zeros_like(inside), done=inside & before.final
    )
    return _keep_nearer(verified, inside, norm.measure(before.point - before.images))


def _record(before: SearchState, local: Linearization) -> SearchState:
    """Update the best witness and the running statistics from the current point."""
    share = local.misalignment / local.length.clamp_min(TINY)
    noise = ((share - CONFIG.noise_onset) / CONFIG.noise_width).clamp(0, 1) * (before.steps > 0)
    noise = torch.maximum(CONFIG.noise_decay * before.gradient_noise, noise)
    retained = per_image(CONFIG.momentum * (1 + noise), local.direction)
    return replace(
        _keep_nearer(before, local.inside & local.sure, local.length),
        momentum=retained * before.momentum + local.direction,
        misses=torch.where(local.inside, 0, before.misses + (before.steps > CONFIG.opening_steps)),
        offset=local.offset,
        gradient_noise=noise,
        nonlinearity=torch.maximum(before.nonlinearity, local.nonlinearity),
    )


def _keep_nearer(state: SearchState, inside: Tensor, length: Tensor) -> SearchState:
    nearer = inside & (length < state.distance)
    return replace(
        state,
        witness=state.point.where(per_image(nearer, state.point), state.witness),
        witness_logits=state.exact_logits.where(nearer[:, None], state.witness_logits),
        distance=length.where(nearer, state.distance),
    )


def _next_listed(
    state: SearchState, local: Linearization, distance: Tensor, epsilons: Tensor
) -> tuple[Tensor, Tensor]:
    """The largest listed ε below `distance`, and whether a witness within it is still plausible.

    Early gradients understate what is reachable, so the allowance starts large and shrinks.
    """
    below = torch.where(epsilons < (distance * (1 + ROUNDING))[:, None], epsilons, 0).amax(1)
    reach = local.boundary - (CONFIG.reach + CONFIG.early_reach / (state.steps + 1)) * local.gap
    return below, (below > 0) & (reach <= below)


def _converged(state: SearchState, local: Linearization, distance: Tensor) -> Tensor:
    """On a network about half of the gap can be gained, and on a linear model all of it."""
    estimate = local.boundary - CONFIG.attainable_gain * local.gap
    allowed = CONFIG.linear_tolerance + CONFIG.nonlinear_tolerance * state.nonlinearity
    near_bound = 1 - (local.boundary - local.gap) / distance <= allowed
    return near_bound & (1 - estimate / distance <= CONFIG.tolerance)


def _next_radius(state: SearchState, local: Linearization) -> Tensor:
    """At first the estimated final distance, where gradients are most informative; then just past
    the decision boundary, and further past it with each miss. When gradients are noisy, a miss
    means a poor direction rather than too small a radius, so the radius grows slowly."""
    steps, misses, noise = state.steps, state.misses, state.gradient_noise
    later = (CONFIG.gap_per_miss * misses - CONFIG.step_gain) * (1 - noise)
    gaps = torch.where(steps < CONFIG.opening_steps, -CONFIG.opening_gain, later)
    overshoot = CONFIG.overshoot + CONFIG.overshoot_per_miss * misses
    error = CONFIG.error_overshoot * local.boundary_error
    radius = local.boundary * overshoot + gaps * local.gap
    radius = radius + error.minimum(CONFIG.max_error_overshoot * local.boundary)
    radius = radius.lerp(radius.minimum(CONFIG.noisy_max_growth * local.length), noise)
    limited = radius.clamp(local.length / CONFIG.max_change, local.length * CONFIG.max_change)
    radius = torch.where(steps == 0, CONFIG.first_radius * radius, limited)
    return torch.minimum(radius, CONFIG.min_progress * state.distance)


def _next_point(state: SearchState, local: Linearization, norm: Norm, radius: Tensor) -> Tensor:
    """Rescale the perturbation to `radius`, take a step, and project to the ball and to [0, 1]."""
    age = state.steps.where(state.nonlinearity < CONFIG.linear_below, state.steps % CONFIG.cycle)
    decay = (1 + age / CONFIG.step_timescale) ** CONFIG.step_decay
    step_size = radius * (CONFIG.min_step + CONFIG.extra_step / decay)
    cautious = step_size.minimum(CONFIG.noisy_max_step * radius)
    late_cycles = (state.steps % CONFIG.max_steps // CONFIG.cycle - 1).clamp_min(0)
    step_size = step_size.lerp(cautious, state.gradient_noise) * CONFIG.cycle_decay**late_cycles
    change = state.point - state.images
    change.mul_(per_image(radius / local.length.clamp_min(TINY), change))
    change.addcmul_(per_image(step_size, change), norm.ascent(state.momentum))
    return norm.project(change, radius).add_(state.images).clamp_(0, 1)
