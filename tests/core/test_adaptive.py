import numpy as np
import pytest

import classguard
import toys

EPS = 0.004


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_on_a_linear_model_it_gets_past_exactly_those_that_geometry_allows(norm):
    model, eps = toys.linear(2), EPS if norm == "linf" else 10 * EPS
    x = toys.images(120)
    labels = model(x).argmax(1)
    result = classguard.protect(
        model, (x, labels), 0, attack="adaptive", eps=eps, norm=norm, attack_steps=20
    )
    depth = toys.boundary_distances(model, x, norm)[labels == 0, 1]
    below, at, above = result.evasions()
    assert [each.relation for each in (below, at, above)] == ["below", "at", "above"]
    assert below.adaptive.part == at.adaptive.part == 0
    # A budget of 2ε ends up 2ε − depth outside the set, which is past the guard if depth < ε.
    assert 0 < (depth < 0.97 * eps).sum() <= above.adaptive.part <= (depth < 1.03 * eps).sum()
    assert above.adaptive.whole == len(depth)


def test_it_stays_within_its_budget_and_never_does_worse_than_pgd():
    model = toys.convolutional()
    x = toys.images(80)
    result = classguard.protect(
        model,
        (x, model(x).argmax(1)),
        0,
        attack="adaptive",
        attack_against=0.003,
        attack_eps="0.005,0.008",
        attack_steps=10,
    )
    assert [str(each) for each in result.info.settings.attacks[1:3]] == [
        "PGD ℓ∞ 1.28/255",
        "Adaptive ℓ∞ 1.28/255",
    ]
    for place, budget in ((2, 0.005), (4, 0.008)):
        assert result.records.moved[:, place].max() <= budget
        assert np.all(result.distances(place) >= 0.999 * result.distances(place - 1))
    assert (result.distances(2) > result.distances(1)).any()
    assert "expected to fail" in repr(result)
