"""Model calls that are made at one step, and joined where that changes no answer."""

import pytest
import torch
from torch import nn

import toys
from classguard.models.classifier import Classifier
from classguard.models.head import Head
from classguard.models.margins import soft_margin
from classguard.models.shared_calls import answer, deferring, shared
from classguard.steps import finish

IMAGES = toys.images(5)
TARGETS = torch.eye(4, dtype=torch.bool)[[0, 1, 2, 3, 0]]


def together(*calls):
    """Their results, and the number of model steps."""
    waiting = [shared(*call) for call in calls]
    with deferring() as deferred:
        for each in waiting:
            next(each)
    steps = len(list(answer(deferred)))
    return [finish(each) for each in waiting], steps


@pytest.mark.parametrize(
    ("other", "steps"),
    [
        (lambda own: own.exact(), 1),
        (lambda own: own.with_head(Head(levels=torch.arange(4.0))), 2),
        (lambda own: own.behind(nn.Sigmoid()), 2),
        (lambda own: Classifier(toys.linear(), IMAGES), 2),
    ],
)
def test_only_copies_that_compute_alike_share_a_step(other, steps):
    first = Classifier(toys.convolutional(), IMAGES)
    both = list(zip((first, other(first)), (slice(2), slice(2, 5)), strict=True))
    for calls in (
        [(each.logits, IMAGES[rows]) for each, rows in both],
        [(each.differentiate, IMAGES[rows], soft_margin, TARGETS[rows]) for each, rows in both],
    ):
        found, taken = together(*calls)
        assert taken == steps
        torch.testing.assert_close(found, [method(*given) for method, *given in calls])


def test_exact_logits_are_not_answered_by_a_copy_that_rounds_differently():
    exact = Classifier(toys.convolutional(), IMAGES)
    (_, found), steps = together((exact.for_samples().logits, IMAGES), (exact.logits, IMAGES))
    assert steps == 2
    assert torch.equal(found, exact.logits(IMAGES))
