"""What the check before a run says about its proofs, and how long they will take."""

import math
import time
from collections.abc import Generator

import torch
from torch import Tensor

from classguard.bounds.outlook import outlook
from classguard.bounds.radii import Bounder
from classguard.bounds.settings import METHOD_NAMES
from classguard.data.labels import UNLABELLED
from classguard.models.classifier import Classifier
from classguard.runs.findings import Finding
from classguard.runs.info import RunInfo
from classguard.runs.proving import expected_samples
from classguard.runs.setup import Setup
from classguard.sizes import format_distance, format_radius, format_size
from classguard.smoothing.certificates import Procedure

PATIENCE = 2.0  # seconds that the trial under noise may take, past its first batch
SLOW = 20.0  # seconds per image

Prospects = Generator[Finding, None, float]
"""Findings, and then the seconds that one image will take."""


def check_smoothing(setup: Setup, classifier: Classifier, info: RunInfo) -> Prospects:
    images, labels = setup.trial.sample(setup.reader.frame)
    clean = classifier.head(setup.scored.logits).argmax(1)
    truth, seconds = torch.where(labels == UNLABELLED, clean, labels), 0.0
    for procedure in info.procedures:
        yield from _cap(procedure, info)
        voter = setup.under_noise(classifier, procedure.sigma)
        noisy, each = _under_noise(voter, images, procedure.sigma, PATIENCE / len(info.procedures))
        seconds += each * expected_samples(info)
        count = len(noisy)
        before, after = (float((p[:count] == truth[:count]).float().mean()) for p in (clean, noisy))
        what = "right" if info.labelled else "as without it"
        text = (
            f"Under noise of σ = {format_size(procedure.sigma)}, the model"
            f"{' with its denoiser' if setup.denoiser else ''} gets {after:.0%} of {count} {what}"
        )
        if after < 0.6 * before:
            remedy = "a denoiser made for this σ" if setup.denoiser else "a --denoiser"
            text += (
                f", against {before:.0%} with none, so little will be certified; try {remedy}, a "
                "model trained with Gaussian noise, or a smaller σ"
            )
        yield Finding("warning" if after < 0.6 * before else "note", f"{text}.")
    return seconds


def _cap(procedure: Procedure, info: RunInfo) -> Generator[Finding]:
    budget = f"{procedure.samples:,} samples at α = {procedure.alpha:g}"
    if math.isnan(cap := procedure.cap):
        yield Finding(
            "stop", f"With {budget}, even a unanimous vote abstains; give more --samples."
        )
    elif procedure.form != "predict":
        text = f"{budget} certify an ℓ2 radius of at most {format_radius(cap, 'l2')}"
        text += f" at σ = {format_size(procedure.sigma)}"
        if info.settings.norm == "linf":
            size = cap * info.settings.sizes[0] / procedure.radii[0]
            text += f", which is {format_radius(size, 'linf')} in ℓ∞"
        if procedure.sigma == info.settings.sigmas[-1] and cap < procedure.radii[-1]:
            first = next(
                s for s, r in zip(info.settings.sizes, procedure.radii, strict=True) if r > cap
            )
            missed = format_distance(first, info.settings.norm, info.settings.sizes)
            remedy = "raise --samples or --sigma"
            yield Finding("warning", f"{text}, so none at {missed}; {remedy}.")
        else:
            yield Finding("note", f"{text}.")


def _under_noise(
    voter: Classifier, images: Tensor, sigma: float, patience: float
) -> tuple[Tensor, float]:
    """Predictions on one noisy copy of as many images as time allows, and the seconds for each."""
    generator = torch.Generator(images.device).manual_seed(0)
    noisy = images + torch.empty_like(images).normal_(0, sigma, generator=generator)
    began, predictions, each = time.perf_counter(), [], math.inf
    for batch in noisy.split(min(voter.batch_size, 64)):
        started = time.perf_counter()
        predictions += voter.logits(batch).argmax(1).tolist()
        each = min(each, (time.perf_counter() - started) / len(batch))
        if time.perf_counter() - began > patience:
            break
    return torch.tensor(predictions, device=images.device), each


def check_bounds(
    bounder: Bounder, info: RunInfo, images: Tensor, logits: Tensor, targets: Tensor
) -> Prospects:
    smallest, name = info.settings.sizes[0], METHOD_NAMES[bounder.method]
    outside = ~targets.gather(1, logits.argmax(1, keepdim=True))[:, 0]
    if not outside.any():
        return 0.0
    found = outlook(bounder, images[outside], logits[outside], targets[outside], smallest)
    if not found.promising:
        slow = found.seconds > SLOW
        size = format_distance(smallest, info.settings.norm, info.settings.sizes)
        remedies = ["smoothing ('classguard certify')", "a smaller --eps"]
        remedies += ["--method crown"] if bounder.method != "crown" and found.depth < 8 else []
        yield Finding(
            "stop" if slow else "warning",
            f"With {found.depth} ReLU layer(s), this network is too deep or too steep for {name} "
            f"to prove anything at ε = {size}, going by a sample"
            f"{', and each image would take minutes' if slow else ''}; try {' or '.join(remedies)}"
            f"{', or add --force' if slow else ''}.",
        )
    return found.seconds
