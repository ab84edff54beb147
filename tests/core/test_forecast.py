"""Time estimates, on a clock that only the model moves."""

from types import SimpleNamespace

import pytest
import torch

import classguard
import toys
from classguard.models.classifier import Classifier
from classguard.runs.events import Started
from classguard.runs.preflight import forecast
from classguard.runs.settings import RunSettings

COLD, EACH = 50.0, 0.25  # seconds: for the first batch of a size, and for each image


@pytest.mark.parametrize("count", [1, 7, 32])
def test_the_first_batch_of_a_size_does_not_set_the_estimate(count, monkeypatch):
    def differentiate(images, *rest):
        batches.append(len(images))
        return own(images, *rest)

    images, batches = toys.images(count), []
    classifier = Classifier(toys.linear(), toys.images(2))
    targets, own = classifier.mask([0]).expand(count, -1), classifier.differentiate
    monkeypatch.setattr(classifier, "differentiate", differentiate)
    monkeypatch.setattr("time.perf_counter", lambda: COLD * len(set(batches)) + EACH * sum(batches))
    assert forecast.measure(classifier, "linf", images, targets).seconds == EACH
    assert sum(batches) <= count + 1


def test_one_pause_of_the_machine_does_not_set_the_estimate(monkeypatch):
    def differentiate(images, *rest):
        spent.append(next(seconds))
        return own(images, *rest)

    seconds, spent = iter([0.05, 0.1, 0.002]), []  # cold, paused, and as usual
    classifier = Classifier(toys.linear(), toys.images(2))
    targets, own = classifier.mask([0]).expand(32, -1), classifier.differentiate
    monkeypatch.setattr(classifier, "differentiate", differentiate)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    measured = forecast.measure(classifier, "linf", toys.images(32), targets)
    assert measured.seconds == pytest.approx(0.002 / 16)


def test_an_estimate_is_in_words():
    said = map(forecast.rough_time, [0, 22.4, 100, 1800, 11_000, 1e6])
    assert ", ".join(said) == "1 second, 22 seconds, 100 seconds, 30 minutes, 3 hours, 12 days"


@pytest.mark.parametrize(("total", "batch"), [(10_000, 256), (40, 40)])
def test_a_gpu_is_timed_warm_on_the_runs_batch_and_until_it_has_finished(total, batch, monkeypatch):
    """Its calls return at once, and the clock moves only when a result is fetched."""

    def logits(images):
        batches.append(len(images))
        return SimpleNamespace(cpu=lambda: fetched.extend(batches[len(fetched) :]) or images)

    def now():
        return COLD * len(set(fetched)) + launch * len(fetched) + EACH * sum(fetched)

    batches, fetched, launch, cuda = [], [], 8.0, torch.device("cuda")
    gpu = SimpleNamespace(device=cuda, batch_size=256, classes=4, gradients=None, logits=logits)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(perf_counter=now))
    measured = forecast.measure(gpu, "linf", toys.images(8), None, total)
    assert measured.seconds * forecast.FORWARD == pytest.approx(EACH + launch / batch)
    assert batches == [batch, batch]


@pytest.mark.parametrize(
    "settings",
    [
        {"search": "none"},
        {"search": "none", "views": True},
        {"search": "none", "views": True, "shift": "all"},
        {"search": "none", "attack": "pgd", "attack_eps": 1e-4, "shift": "dark:1"},
        {"search": "published", "eps": [1e-4, 2e-4], "shift": "dark:1,blur:1"},
    ],
)
def test_the_estimate_follows_the_work_that_a_run_then_does(settings, monkeypatch, tmp_path):
    def charge(_layer, _inputs, logits):
        now[0] += len(logits) * (1 if logits.requires_grad else forecast.FORWARD)

    model, now, images = toys.linear(), [0.0], toys.images(60)
    model.register_forward_hook(charge)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    expected = classguard.check(model, images, 0, **settings).forecast.seconds
    given = RunSettings.parse({"model": "python:", "data": "python:", "protect": 0, **settings})
    for event in classguard.run(given, tmp_path / "run.cgrun", model=model, data=images):
        now[0] *= not isinstance(event, Started)
    assert expected == pytest.approx(now[0], rel=0.15)
