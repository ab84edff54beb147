import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import classguard
import toys
from classguard.bounds.worst_case import margin_lower_bounds
from classguard.data.holdout import held_out
from classguard.data.sources.arrays import ArrayImages
from classguard.models.outputs import Logits
from classguard.reports.training import loss_curve
from classguard.training.augmentation import cropped, shifted
from classguard.training.schedules import SCHEDULES
from classguard_resources import DEMO

PLAIN = {"augment": "none", "holdout": 0, "precision": "float32"}
ONE_STEP = PLAIN | {"epochs": 1, "batch_size": 40, "schedule": "cifar10", "rate": 0.5}


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def stepped(model, loss):
    """SGD's first step, in which momentum plays no part."""
    optimiser = torch.optim.SGD(model.parameters(), 0.5, weight_decay=1e-4)
    loss.backward()
    optimiser.step()
    return flat(model)


@pytest.mark.parametrize("micro_batch", [None, 7])
def test_a_standard_step_is_torchs_own_however_the_batch_is_cut(micro_batch):
    model, (x, y) = toys.linear(), toys.labelled(toys.linear())
    trained = classguard.train(model, (x, y), "standard", micro_batch=micro_batch, **ONE_STEP)
    loss = functional.cross_entropy(model(x), y)
    assert trained.losses == pytest.approx([loss.item()], rel=1e-5)
    torch.testing.assert_close(flat(trained.model), stepped(model, loss))


@pytest.mark.parametrize("recipe", ["fgsm", "pgd", "bounds"])
def test_on_a_linear_model_of_two_classes_each_adversary_finds_the_closed_form(recipe):
    model, eps = toys.linear(2), 0.01
    x, y = toys.labelled(model)
    settings = {} if recipe == "bounds" else {"adversary": "worst"}
    settings |= ONE_STEP | {"epochs": 10, "rate": 1e-9}
    trained = classguard.train(model, (x, y), recipe, eps=eps, **settings)
    lead = (model(x) @ torch.tensor([-1.0, 1])) * (2 * y - 1)
    worst = lead - eps * (model[1].weight[0] - model[1].weight[1]).abs().sum()
    assert trained.losses[-1] == pytest.approx(functional.softplus(-worst).mean().item(), rel=1e-3)


def test_the_papers_adversary_draws_each_size_uniformly_up_to_eps():
    model, seen = toys.linear(), []

    def spy(module, inputs):
        if module.training:
            seen.append(inputs[0].detach().clone())

    model.register_forward_pre_hook(spy)
    x, y = torch.full((400, *toys.SHAPE), 0.5), torch.arange(400) % 4
    classguard.train(model, (x, y), "pgd", eps=0.2, **ONE_STEP | {"batch_size": 400})
    epsilons = (seen[-1] - 0.5).abs().amax((1, 2, 3)).sort().values
    assert (
        epsilons - torch.linspace(0, 0.2, 400)
    ).abs().max() < 0.2 * 1.63 / 400**0.5  # Kolmogorov


def test_gaussian_training_sees_fresh_unclipped_noise_of_sigma():
    model, seen = toys.linear(), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach().clone()))
    x, y = torch.full((200, *toys.SHAPE), 0.5), torch.arange(200) % 4
    settings = ONE_STEP | {"epochs": 2, "batch_size": 200, "rate": 1e-6}
    classguard.train(model, (x, y), "gaussian", sigma=0.5, **settings)
    first, second = seen[-2:]
    assert (second.mean(), second.std()) == pytest.approx((0.5, 0.5), abs=0.01)
    assert (first - second).std() == pytest.approx(0.5 * 2**0.5, abs=0.02)


def test_interval_leads_and_their_gradients_equal_the_textbook_propagation():
    model, eps = toys.convolutional()[:5], 0.02
    nn.init.zeros_(model[0].bias)
    x, y = toys.images(5), torch.tensor([0, 1, 2, 3, 0])
    conv, norm, _, _, last = twin = copy.deepcopy(model)
    middle = norm(conv(x))
    scale = (norm.weight / (norm.running_var + norm.eps).sqrt()).abs()[:, None, None]
    reach = scale * functional.conv2d(torch.full_like(x, eps), conv.weight.abs())
    low, high = ((middle + sign * reach).relu().flatten(1)[..., None] for sign in (-1, 1))
    rows = last.weight[y, None] - last.weight
    expected = (rows.clamp_min(0) @ low + rows.clamp_max(0) @ high)[..., 0]
    expected = expected + last.bias[y, None] - last.bias
    leads = margin_lower_bounds(Logits(model, x), x, y, eps, "interval")
    torch.testing.assert_close(leads, expected, atol=1e-4, rtol=1e-4)
    (leads + expected).sum().backward()
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("method", ["interval", "dual", "crown"])
def test_no_corner_of_the_ball_beats_the_bound_that_is_trained_on(method):
    model, x, y = toys.convolutional(), toys.images(4), torch.arange(4)
    leads = margin_lower_bounds(Logits(model, x), x, y, 0.003, method)
    corners = x + 0.003 * torch.randn(200, *x.shape).sign()
    logits = model(corners.flatten(0, 1)).unflatten(0, (200, 4))
    assert (leads <= (logits[:, range(4), y, None] - logits).amin(0) + 1e-4).all()
    assert all(each.isfinite().all() for each in torch.autograd.grad(leads.sum(), model[0].weight))


def test_adversarial_training_gives_up_a_feature_that_an_attacker_can_flip():
    """One pixel tells the class 85% of the time, by a wide gap. The rest always do, narrowly."""
    torch.manual_seed(0)
    labels = torch.randint(2, (1024,))
    sign = (2.0 * labels - 1).view(-1, 1, 1, 1)
    images = 0.5 + 0.06 * sign.repeat(1, 1, 8, 8)
    images[:, 0, 0, 0] = 0.5 + 0.5 * sign.flatten() * (torch.rand(1024) - 0.15).sign()

    def accuracies(recipe, **own):
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
        settings = PLAIN | {"schedule": "short", "epochs": 60} | own
        model = classguard.train(model, (images, labels), recipe, **settings).model
        result = classguard.protect(model, (images, labels), 0, attack="fgsm", attack_eps=0.2)
        return [result.metrics(attack=row).accuracy for row in (0, 1)]

    assert accuracies("standard") == [1, 0]
    assert accuracies("pgd", eps=0.5, attack_steps=2) == pytest.approx([0.85, 0.85], abs=0.04)


@pytest.mark.parametrize("recipe", ["denoiser", "stability"])
def test_a_denoiser_needs_no_labels_and_brings_back_the_predictions_under_noise(recipe):
    """Rounding changes the course of a training, the less so at a low rate. The gain is 0.2."""
    with np.load(DEMO / "fashion-mnist.npz") as file:
        images = file["images"][:2500]
    settings = PLAIN | {"sigma": 0.75, "epochs": 2, "batch_size": 16, "holdout": 800, "rate": 5e-4}
    trained = classguard.train("demo:standard", images, recipe, **settings)
    before, after = trained.history[0], trained.history[-1]
    assert before.clean == 1
    assert after.robust > before.robust + 0.15


def test_training_leaves_the_users_module_and_random_state_alone():
    model = nn.Sequential(toys.convolutional(), nn.Dropout()).train().requires_grad_(False)
    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    data = toys.images(), torch.arange(40) % 4
    with torch.inference_mode():
        trained = classguard.train(model, data, "fgsm", epochs=2)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.training
    assert torch.equal(torch.get_rng_state(), random)
    assert not torch.equal(flat(trained.model), flat(model))
    assert trained.model[0][1].num_batches_tracked == before["0.1.num_batches_tracked"] + 2


def test_a_batch_that_does_not_fit_is_cut_and_gives_the_same_step():
    def limit(module, inputs):
        if module.training and len(inputs[0]) > 10:
            raise torch.OutOfMemoryError

    model, data = toys.linear(), toys.labelled(toys.linear())
    whole = classguard.train(model, data, "pgd", **ONE_STEP)
    model.register_forward_pre_hook(limit)
    cut = classguard.train(model, data, "pgd", **ONE_STEP)
    torch.testing.assert_close(flat(cut.model), flat(whole.model))


def test_a_short_training_spends_fewer_gradients_on_its_trials_than_on_learning():
    model, epsilons = toys.convolutional(), []

    def count(_, inputs):
        epsilons.append(len(inputs[0]) * torch.is_grad_enabled())

    model.register_forward_pre_hook(count)
    data = toys.images(80), torch.arange(80) % 4
    classguard.train(model, data, "pgd", epochs=1, batch_size=40, holdout=0)
    learning = 80 * (10 + 1)
    assert learning <= sum(epsilons) < 2 * learning


@pytest.mark.parametrize("mask", [torch.tensor([True, False]), torch.tensor([0, -torch.inf])])
def test_a_mask_among_the_buffers_is_not_taken_for_a_divergence(mask):
    model = toys.linear()
    model.register_buffer("mask", mask)
    trained = classguard.train(model, toys.labelled(model), "standard", **ONE_STEP)
    assert torch.equal(trained.model.mask, mask)


def test_weights_that_the_last_step_ruins_are_not_saved(tmp_path):
    model, out = toys.linear(), tmp_path / "m.safetensors"
    nn.init.constant_(model[1].bias, 1e10)  # whose decay overflows at this rate
    with pytest.raises(classguard.InputError, match="diverged"):
        classguard.train(model, toys.labelled(model), "standard", out, **ONE_STEP | {"rate": 1e38})
    assert not out.exists()


def test_the_presets_hold_the_papers_schedules():
    def rates(name, epochs):
        schedule = SCHEDULES[name]
        return [schedule.lr * schedule.factor(100 * at, 100 * schedule.epochs) for at in epochs]

    assert rates("cifar10", [0, 99, 100, 149, 150]) == pytest.approx([0.1, 0.1, 0.01, 0.01, 1e-3])
    expected = [0.04, 0.1, 0.1, 0.01, 1e-3, 1e-4]
    assert rates("imagenet", [2, 5, 29, 30, 60, 80]) == pytest.approx(expected, rel=0.01)
    epsilons = [
        (each.epochs, each.batch_size) for each in map(SCHEDULES.get, ("cifar10", "imagenet"))
    ]
    assert epsilons == [(200, 32), (90, 8 * 32)]


@given(st.sampled_from(list(SCHEDULES)), st.integers(1, 500))
def test_every_step_of_every_schedule_learns_and_none_exceeds_the_rate(name, steps):
    assert all(0 < SCHEDULES[name].factor(step, steps) <= 1 for step in range(steps))


draws = st.lists(st.floats(0, 1, exclude_max=True, width=32), min_size=5, max_size=5)


@given(draws)
def test_a_shift_is_a_crop_of_the_image_padded_by_four(draws):
    image = torch.rand(1, 3, 32, 32)
    top, left = (torch.tensor(draws[:2]) * 9).long()
    expected = functional.pad(image, [4] * 4)[..., top : top + 32, left : left + 32]
    assert torch.equal(shifted(image, torch.tensor([draws])), expected)


@given(draws, st.integers(1, 300), st.integers(1, 300))
def test_a_random_crop_is_never_empty_and_of_a_usual_photo_keeps_eight_percent(draws, high, wide):
    part = cropped(np.zeros((high, wide, 1)), draws)
    assert part.size >= (0.08 * high * wide if 0.5 < high / wide < 2 else 1)


@given(st.lists(st.sampled_from(["", *"abcdef"]), min_size=1, max_size=40), st.integers(0, 45))
def test_the_holdout_keeps_groups_whole_and_only_grows(groups, count):
    images = ArrayImages(lambda: np.zeros((len(groups), 2, 2), np.uint8), groups=groups)
    mask, groups = held_out(images, count), np.array(groups)
    largest = max(1, *(np.sum(groups == name) for name in "abcdef"))
    assert min(count, len(groups)) <= mask.sum() < count + largest
    assert not set(groups[mask]) & set(groups[~mask]) - {""}
    assert (held_out(images, count + 1) >= mask).all()


@given(st.lists(st.floats(0, 10), max_size=50), st.integers(1, 20))
def test_the_loss_curve_keeps_the_sum_of_the_losses(losses, most):
    steps, means = loss_curve(losses, most)
    assert len(steps) == min(most, len(losses))
    assert (np.diff(steps, prepend=0) * means).sum() == pytest.approx(math.fsum(losses), abs=1e-9)


def test_each_robust_demo_model_beats_the_standard_one_at_its_own_job():
    data, few = "demo:fashion-mnist", {"limit": 40}
    standard, robust = (
        classguard.protect(model, data, "coat", limit=300).metrics("16/255").rejection_rate
        for model in ("demo:standard", "demo:robust")
    )
    assert robust < standard / 2
    plain, noisy, denoised = (
        classguard.certify(model, data, 0.25, radius=0.25, samples=200, denoiser=front, limit=100)
        for model, front in (
            ("demo:standard", None),
            ("demo:gaussian", None),
            ("demo:standard", "demo:denoiser"),
        )
    )
    for treated in (noisy, denoised):
        assert treated.certified_accuracy(0.25) > plain.certified_accuracy(0.25) + 0.05
    loose, bounded = (
        classguard.bound(model, data, "16/255", **few).certified_accuracy("16/255")
        for model in ("demo:standard", "demo:bounds")
    )
    assert bounded > loose + 0.4
