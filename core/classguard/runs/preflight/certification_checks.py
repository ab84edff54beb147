"""What the check before a run says about its certificates."""

import math
import time
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from classguard.bounds.feasibility import can_prove
from classguard.bounds.radii import Bounder
from classguard.bounds.settings import METHOD_NAMES
from classguard.data.labels import UNLABELLED
from classguard.epsilons import format_eps, format_radius
from classguard.errors import counted
from classguard.models.classifier import Classifier
from classguard.models.margins import hard_margin
from classguard.runs.preflight.findings import Finding, note, stop, warning
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup
from classguard.smoothing.certificates import Procedure

NOISE_SECONDS = 2.0  # the time limit of the accuracy check under noise, after its first batch
MANY_NEURONS = 30_000  # each costs about a gradient; a timing would let a busy machine stop a run
TRIED = 8  # images on which bounds are tried


def check_smoothing(
    setup: Setup, classifier: Classifier, settings: RunSettings, procedures: Sequence[Procedure]
) -> Iterator[Finding]:
    images, labels = setup.images, setup.scored.labels
    clean = classifier.head(setup.scored.logits).argmax(1)
    truth = torch.where(labels == UNLABELLED, clean, labels)
    for procedure in procedures:
        yield from _cap(procedure, settings)
        voter = setup.under_noise(classifier, procedure.sigma)
        noisy = _under_noise(voter, images, procedure.sigma, NOISE_SECONDS / len(procedures))
        count = len(noisy)
        before, after = (float((p[:count] == truth[:count]).float().mean()) for p in (clean, noisy))
        what = "right" if setup.labelled else "as without it"
        text = (
            f"Under noise of σ = {format_eps(procedure.sigma)}, the model"
            f"{' with its denoiser' if setup.denoiser else ''} gets {after:.0%} of {count} {what}"
        )
        if after < 0.6 * before:
            remedy = "a denoiser made for this σ" if setup.denoiser else "a `denoiser`"
            text += (
                f", against {before:.0%} with none, so little will be certified; try {remedy}, a "
                "model trained with Gaussian noise, or a smaller σ"
            )
        yield Finding("warning" if after < 0.6 * before else "note", f"{text}.")


def _cap(procedure: Procedure, settings: RunSettings) -> Iterator[Finding]:
    budget = f"{procedure.samples:,} samples at α = {procedure.alpha:g}"
    if math.isnan(cap := procedure.cap):
        yield stop(f"With {budget}, even a unanimous vote abstains; give more `samples`.")
    elif procedure.form != "predict":
        text = f"{budget} certify an ℓ2 radius of at most {format_radius(cap, 'l2')}"
        text += f" at σ = {format_eps(procedure.sigma)}"
        if settings.norm == "linf":
            eps = cap * settings.epsilons[0] / procedure.radii[0]
            text += f", which is {format_radius(eps, 'linf')} in ℓ∞"
        if procedure.sigma == settings.sigmas[-1] and cap < procedure.radii[-1]:
            pairs = zip(settings.epsilons, procedure.radii, strict=True)
            missed = settings.eps_text(next(eps for eps, radius in pairs if radius > cap))
            remedy = "raise `samples` or `sigma`"
            yield warning(f"{text}, so none at {missed}; {remedy}.")
        else:
            yield note(f"{text}.")


def _under_noise(voter: Classifier, images: Tensor, sigma: float, seconds: float) -> Tensor:
    """Predictions on one noisy copy of as many images as time allows."""
    generator = torch.Generator(images.device).manual_seed(0)
    noisy = images + torch.empty_like(images).normal_(0, sigma, generator=generator)
    began, predictions = time.perf_counter(), []
    for batch in noisy.split(min(voter.batch_size, 64)):
        predictions += voter.logits(batch).argmax(1).tolist()
        if time.perf_counter() - began > seconds:
            break
    return torch.tensor(predictions, device=images.device)


def check_bounds(
    bounder: Bounder,
    settings: RunSettings,
    images: Tensor,
    logits: Tensor,
    targets: Tensor,
) -> Iterator[Finding]:
    smallest, name = settings.epsilons[0], METHOD_NAMES[bounder.base]
    if budget := settings.branching_seconds:
        yield note(f"Each image that CROWN and the search leave open takes up to {budget:g} s.")
    margins, order = hard_margin(logits, targets).sort()
    rows = order[margins < 0][:TRIED]  # the farthest from their targets stand the best chance
    if not len(rows) or can_prove(bounder, images[rows], logits[rows], targets[rows], smallest):
        return
    relus = [node.size for node in bounder.output.lineage if node.rectifies is not None]
    slow = bounder.method != "interval" and sum(relus) > MANY_NEURONS
    eps = settings.eps_text(smallest)
    remedies = ["smoothing ('classguard certify')", "a smaller `eps`"]
    remedies += ["`method='crown'`"] if bounder.base != "crown" and len(relus) < 8 else []
    yield Finding(
        "stop" if slow else "warning",
        f"With {counted(len(relus), 'ReLU layer')}, this network is too deep or too steep for "
        f"{name} to prove anything at ε = {eps}, going by a sample"
        f"{', and each image would take minutes' if slow else ''}; try {' or '.join(remedies)}"
        f"{', or add `force=True`' if slow else ''}.",
    )
