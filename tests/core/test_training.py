import pytest
import torch
from torch import nn

import classguard
from classguard.training.loop import train
from classguard.training.objectives import adversarial, standard


def test_adversarial_training_gives_up_a_feature_that_an_attacker_can_flip():
    """One pixel tells the class 85% of the time, by a wide gap. The rest always do, narrowly."""
    torch.manual_seed(0)
    labels = torch.randint(2, (1024,))
    sign = (2.0 * labels - 1).view(-1, 1, 1, 1)
    images = 0.5 + 0.06 * sign.repeat(1, 1, 8, 8)
    images[:, 0, 0, 0] = 0.5 + 0.5 * sign.flatten() * (torch.rand(1024) - 0.15).sign()

    def accuracies(objective):
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
        assert len(list(train(model, images, labels, objective, epochs=60))) == 60
        result = classguard.protect(model, (images, labels), 0, attack="fgsm", attack_eps=0.2)
        return [result.metrics(attack=row).accuracy for row in (0, 1)]

    assert accuracies(standard) == [1, 0]
    assert accuracies(adversarial(2, eps=0.5, steps=2)) == pytest.approx([0.85, 0.85], abs=0.04)


def test_the_robust_demo_model_needs_far_fewer_rejections_than_the_standard_one():
    standard_row, robust_row = (
        classguard.protect(model, "demo:fashion-mnist", "coat", limit=300).metrics("16/255")
        for model in ("demo:standard", "demo:robust")
    )
    assert robust_row.rejection_rate < standard_row.rejection_rate / 2
