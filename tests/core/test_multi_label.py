"""Models with one sigmoid for each finding."""

import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import norm
from torch import nn
from torch.utils.data import TensorDataset

import classguard
import toys
from classguard import InputError
from classguard.runs.preflight.previews import Examples
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up

LINEAR, X = toys.linear(), toys.images(80)
Z, WEIGHT = LINEAR(X).detach().numpy(), LINEAR[1].weight.detach().numpy()
HOT = (Z > 0).astype(np.uint8)
SIGMOIDS = nn.Sequential(LINEAR, nn.Sigmoid())


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.model, self.function = toys.linear(), function

    def forward(self, x):
        return self.function(self.model(x))


def exact(thresholds):
    """The ℓ∞ distance to the nearest protected output's threshold."""
    each = [(logit(t) - Z[:, k]) / np.abs(WEIGHT[k]).sum() for k, t in thresholds.items()]
    return np.min(each, 0).clip(0)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (SIGMOIDS, {}),
        (Then(lambda z: 1 / (1 + (-z).exp())), {}),
        (Then(lambda z: {"logits": z, "probabilities": z.sigmoid()}), {}),
        (LINEAR, {"multi_label": True}),
    ],
)
def test_an_image_is_protected_when_any_protected_output_passes_a_half(model, settings):
    result = classguard.protect(model, X, [0, 2], eps=0.1, **settings)
    assert result.distances() == pytest.approx(exact({0: 0.5, 2: 0.5})[result.index], rel=0.02)
    assert "read as multi-label" in " ".join(result.info.notes)


@pytest.mark.parametrize(
    ("threshold", "each"),
    [(0.8, {0: 0.8, 2: 0.8}), ('{"ant": 0.9, "bee": 0.01}', {0: 0.9, 2: 0.5})],
)
def test_thresholds_reach_the_search_the_bounds_and_the_guard(tmp_path, threshold, each):
    about = {"protect": "ant,cat", "threshold": threshold, "class_names": toys.NAMES}
    result = classguard.bound(SIGMOIDS, X[:24], 0.1, **about)
    expected = exact(each)[result.index]
    assert result.distances() == pytest.approx(expected, rel=0.02)
    proved = result.radii()[expected > 0]
    assert (proved <= expected[expected > 0]).all()
    assert proved == pytest.approx(expected[expected > 0], rel=0.05)
    result.calibrate(tmp_path / "g.json", eps=0.1)
    decisions = classguard.Guard.load(tmp_path / "g.json", SIGMOIDS)(X)
    assert (decisions.status == "protected").tolist() == (exact(each) == 0).tolist()


def test_a_sigmoid_model_can_be_read_as_one_choice():
    result = classguard.protect(SIGMOIDS, X, 0, multi_label=False, eps=0.01)
    assert result.predictions().tolist() == Z.argmax(1)[result.index].tolist()


@pytest.mark.parametrize("model", [SIGMOIDS, LINEAR])
@pytest.mark.parametrize("data", [(X, HOT), TensorDataset(X, torch.tensor(HOT).float())])
def test_every_image_with_a_protected_finding_is_a_positive(model, data):
    row = classguard.protect(model, data, [1, 3], eps=0.01).metrics(None)
    flagged = HOT[:, [1, 3]].any(1) if model is SIGMOIDS else np.isin(Z.argmax(1), [1, 3])
    positive = HOT[:, [1, 3]].any(1)
    assert (row.tp, row.fn) == ((positive & flagged).sum(), (positive & ~flagged).sum())


def test_a_resumed_run_reads_its_model_and_labels_as_before(tmp_path):
    values = {"model": "python:", "data": "python:", "protect": [1, 3], "batch_size": 8}
    settings = classguard.RunSettings.parse(values)
    events = classguard.run(settings, tmp_path / "r.cgrun", model=SIGMOIDS, data=(X, HOT))
    next(event for event in events if type(event).__name__ == "Recorded")
    events.close()
    assert not classguard.open_run(tmp_path / "r.cgrun").complete
    result = classguard.resume(tmp_path / "r.cgrun", SIGMOIDS, (X, HOT))
    assert result.labels.tolist() == result.predictions().tolist()
    assert result.metrics(None).tp == HOT[:, [1, 3]].any(1).sum()


def test_any_of_an_images_findings_is_a_right_prediction():
    some = HOT.any(1)
    result = classguard.reject(LINEAR, (X[some], HOT[some]), eps=0.01, cost=False)
    assert result.metrics(None).accuracy == 1


def test_raw_logits_beside_multi_hot_labels_raise_the_question():
    def warnings(model, **settings):
        findings = classguard.check(model, (X, HOT), 0, **settings).findings
        return " ".join(each.text for each in findings if each.level == "warning")

    assert "give `multi_label=True`" in warnings(LINEAR)
    assert "multi-label" not in warnings(LINEAR, multi_label=False)
    assert "multi-label" not in warnings(nn.Sequential(LINEAR, nn.Softmax(1)))


def test_an_attack_hides_every_protected_finding():
    hard = {"attack": "pgd", "attack_eps": 0.1, "attack_goal": "untargeted", "eps": 0.01}
    result = classguard.protect(SIGMOIDS, (X, HOT), [1, 3], **hard)
    positive = np.isin(result.labels, [1, 3])
    assert (np.isin(result.predictions(1), [1, 3]) == ~positive).all()


def test_smoothing_votes_protected_or_not():
    """Two protected findings fire in turn, and together on nearly every noisy copy."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 3), nn.Sigmoid())
    with torch.no_grad():
        model[1].weight.zero_()[:2, 0] = torch.tensor([1, -1])
        model[1].bias.copy_(torch.tensor([9.5, 10.5, 20]))
    x = torch.full((2, *toys.SHAPE), 0.5)
    result = classguard.certify(model, x, 0.25, protect=[0, 1], samples=500, fixed=True)
    assert set(result.predictions()) <= {0, 1}
    unanimous = 0.25 * norm.ppf((0.001 / 2) ** (1 / 500))
    assert result.records.class_radius[:, 0, 0] == pytest.approx(unanimous, rel=1e-3)


@pytest.mark.parametrize(
    ("job", "says"),
    [
        (lambda: classguard.reject(SIGMOIDS, X, force=True), "findings to protect"),
        (lambda: classguard.train(SIGMOIDS, (X, HOT), "standard"), "`multi_label=False`"),
        (lambda: classguard.protect(SIGMOIDS, X, "other"), "protect a finding"),
        (lambda: classguard.protect(LINEAR, X, 0, threshold={"0": 0.3}), "Only a multi-label"),
        (lambda: classguard.check(Then(nn.Softmax(1)), X, multi_label=True), "add up to 1"),
    ],
)
def test_what_makes_no_sense_for_such_a_model_is_refused(job, says):
    with pytest.raises(InputError, match=says):
        job()


def test_an_image_counts_for_each_of_its_findings_in_the_list_of_classes():
    setup = set_up(SetupSettings(model="python:", data="python:"), SIGMOIDS, (X, HOT))
    assert Examples(setup).counts[:4].tolist() == HOT.sum(0).tolist()
