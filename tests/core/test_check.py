"""The check before a run."""

import numpy as np
import pytest
import torch
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.data.loading import load_images
from classguard.data.settings import DataSettings
from classguard.models.loading import load_networks
from classguard.models.network import Normalise
from classguard.models.settings import ModelSettings

MODEL = toys.linear()
X = toys.images(120)
RIGHT = MODEL(X).argmax(1)


def texts(check, level):
    return " ".join(finding.text for finding in check.findings if finding.level == level)


def test_a_sound_set_up_passes_without_warnings():
    check = classguard.check(MODEL, (X, RIGHT), 0)
    assert {finding.level for finding in check.findings} == {"note"}
    assert [row.count for row in check.labels] == RIGHT.bincount().tolist()


@pytest.mark.parametrize("seed", range(5))
def test_low_accuracy_alone_is_no_error(seed):
    labels = np.random.default_rng(seed).integers(0, 4, len(X))
    assert classguard.check(MODEL, (X, labels), 0).passed


def test_a_forgotten_normalisation_stops_the_run_and_names_the_right_one():
    demo = load_networks(ModelSettings(model="demo:robust"))[0].module()
    images = load_images(DataSettings(data="demo:fashion-mnist"))
    data = np.stack([images.pixels(index, 1) for index in range(100)]), images.all_labels()[:100]
    wants_plus_minus_one = nn.Sequential(Normalise((-1.0,), (2.0,)), demo)
    with pytest.raises(InputError, match=r"`mean='0\.5'` `std='0\.5'`"):
        classguard.protect(wants_plus_minus_one, data, 0)
    assert classguard.check(wants_plus_minus_one, data, mean=0.5, std=0.5).passed
    assert classguard.protect(wants_plus_minus_one, data, 0, force=True, limit=5).complete


@pytest.mark.parametrize(("mistakes", "tried"), [(7, False), (8, True)])
def test_other_readings_are_tried_only_if_a_sign_test_could_prefer_one(
    mistakes, tried, monkeypatch
):
    """Seven wins and no loss have a chance of 1/128, which is over 0.5%, and eight of 1/256."""
    monkeypatch.setattr("classguard.runs.preflight.forecast.QUICK", 0)  # it times no batch again
    labels, model, given = RIGHT[:30].clone(), toys.linear(), []
    labels[:mistakes] = (labels[:mistakes] + 1) % 4
    model.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0].flatten(1)))
    assert classguard.check(model, (X[:30], labels), search="none").passed
    given = torch.cat([each for each in given if each.shape[1] == X[0].numel()])
    assert bool((given < 0).any()) == tried  # only another normalisation goes below 0
    times = (given[:, None] == X[:30].flatten(1)).all(2).sum(0)
    assert times.min() >= 1
    assert times.median() <= 2  # for the findings, and for the forecast


def test_classes_in_another_order_stop_the_run():
    swapped = torch.tensor([1, 0, 2, 3])[RIGHT]
    with pytest.raises(InputError, match="'0' is output 1, '1' is output 0"):
        classguard.protect(MODEL, (X, swapped), 0)
    assert classguard.check(MODEL, (X, swapped), 0, label_map={0: 1, 1: 0}).passed


def test_a_model_that_never_predicts_a_rare_protected_class_is_flagged():
    blind, x = toys.linear(), toys.images(1000)
    blind[1].bias.data[0] -= 100
    labels = blind(x).argmax(1)
    labels[:10] = 0
    check = classguard.check(blind, (x, labels), 0)
    assert "never predicts 0 on the sample, which has 10" in texts(check, "warning")
    assert (check.labels[0].count, check.labels[0].right) == (10, 0)


def test_with_no_protected_example_recall_is_a_dash():
    data = X[RIGHT > 0], RIGHT[RIGHT > 0]
    assert "no image of 0" in texts(classguard.check(MODEL, data, 0), "warning")
    assert classguard.protect(MODEL, data, 0).metrics(0.01).recall is None


class Noisy(nn.Module):
    def forward(self, x):
        return x + 0.01 * torch.randn_like(x)


@pytest.mark.parametrize(
    ("layer", "says"),
    [
        (Noisy(), "different outputs"),
        (nn.BatchNorm2d(3, track_running_stats=False), "different outputs"),
    ],
)
def test_an_unsearchable_model_is_announced_and_its_images_held_back(layer, says, caplog):
    result = classguard.protect(nn.Sequential(layer, MODEL), X[:20], 0, eps=1e-5)
    assert says in caplog.text
    assert result.metrics(1e-5).inconclusive == (result.predictions() != 0).sum() > 0


def test_twelve_bit_images_read_as_sixteen_stop_the_run():
    deep = (4095 * X).numpy().astype(np.uint16), RIGHT
    with pytest.raises(InputError, match="`white=4095`"):
        classguard.protect(MODEL, deep, 0)
    assert classguard.check(MODEL, deep, 0, white=4095).passed


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_the_suggested_sizes_straddle_the_median_distance(norm):
    model = toys.linear(2)
    epsilons = classguard.check(model, X, 0, norm=norm).forecast.epsilons
    exact = toys.boundary_distances(model, X, norm)[:, 0]
    assert epsilons[-3] < np.median(exact[np.isfinite(exact)]) < 1.5 * epsilons[-1]


def test_the_disk_estimate_is_near_the_files_size():
    x = torch.rand(300, 3, 32, 32, generator=torch.Generator().manual_seed(0)).mul(255).byte()
    model = nn.Sequential(nn.Flatten(), nn.Linear(3072, 10))
    expected = classguard.check(model, x, cost=False).forecast.size
    result = classguard.reject(model, x, cost=False)
    assert 0.6 < result.path.stat().st_size / expected < 1.6


def test_a_stratified_sample_finds_a_rare_class_and_weights_it_back():
    model, x = toys.linear(2), toys.images(4000)
    model[1].bias.data[0] -= 3.2
    labels = model(x).argmax(1)
    rare = int((labels == 0).sum())
    assert 20 < rare < 100
    whole = classguard.protect(model, (x, labels), 0, eps=0.02).metrics(0.02)
    sample = classguard.protect(model, (x, labels), 0, eps=0.02, limit=400, stratify=True)
    row = sample.metrics(0.02)
    assert (row.tp, len(sample.index)) == (rare, 400)
    low, high = row.cell.share("rejection_rate").interval()
    assert low < whole.rejection_rate < high


def test_groups_reach_the_run_file_and_its_intervals():
    result = classguard.protect(MODEL, (X, RIGHT, np.arange(120) // 12), 0)
    assert result.metrics(0.01).cell.share("rejection_rate").effective == pytest.approx(10)


@pytest.mark.parametrize(("swapped", "sampled"), [(False, 8), (True, 32)])
def test_a_heavy_model_is_tried_on_few_images_unless_it_errs(swapped, sampled, monkeypatch):
    monkeypatch.setattr("classguard.runs.setup.loaded.HEAVY", 100)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(toys.SHAPE[1:]), toys.linear(2))
    x = nn.functional.interpolate(toys.images(40), (72, 72))
    check = classguard.check(model, (x, model(x).argmax(1) ^ swapped), search="none")
    assert f"on a sample of {sampled}." in repr(check)
    assert check.passed != swapped
