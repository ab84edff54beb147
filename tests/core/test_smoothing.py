"""Smoothing from end to end, on models whose smoothed classifier is known in closed form."""

import csv
import logging
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import classguard
import toys
from classguard.runs.events import Recorded
from classguard.runs.inspection.noisy_samples import noisy_samples
from classguard.smoothing.diffusion import OneShot
from classguard.smoothing.dncnn import dncnn_from

SIGMA, ALPHA = 0.1, 0.05


class Constant(nn.Module):
    def forward(self, images):
        return torch.tensor([0.0, 1.0, 0.0]).expand(len(images), 3)


class Spy(nn.Module):
    seen = []  # noqa: RUF012  (shared with the copy that classguard makes)

    def forward(self, images):
        self.seen.append(images.detach().clone())
        return images


def samples_of(result, path):
    result.export(samples=path / "samples.csv")
    with (path / "samples.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize("form", ["one-class", "two-class", "soft"])
def test_on_a_linear_model_radii_approach_the_true_distance_from_below(fixed, form):
    """A plane is its own smoothing, so the true radius is the distance to it."""
    model, x = toys.linear(2), toys.images(200)
    with torch.no_grad():  # steep, so that the soft classifier is the hard one
        model[1].weight *= 1000
        model[1].bias *= 1000
    true = toys.boundary_distances(model, x, "l2").min(1)
    result = classguard.certify(
        model,
        x,
        SIGMA,
        samples=1000,
        alpha=ALPHA,
        fixed=fixed,
        certificate=form,
        radius=np.arange(1, 12) * 0.02,
    )
    wrong = result.predictions() != model(x).argmax(1).numpy()
    overstated = (result.radii() > true) | (wrong & (result.radii() > 0))
    assert overstated.sum() <= stats.binom.ppf(0.999, len(x), ALPHA)
    middling = (true > 0.05) & (true < 0.15)
    assert np.median(result.radii()[middling] / true[middling]) > (
        0.85 if fixed and form != "soft" else 0.7
    )


@pytest.mark.parametrize("fixed", [True, False])
def test_the_clearance_never_passes_the_distance_to_the_protected_class(fixed):
    """Three parallel bands. Smoothing keeps their order, and all but keeps their edges."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 3))
    with torch.no_grad():
        model[1].weight.copy_(torch.arange(3.0)[:, None].expand(3, 144) / 12)
        model[1].bias.copy_(torch.tensor([0, -6.0, -12.6]))
    x = toys.images(300)
    along = x.flatten(1).sum(1).numpy() / 12
    result = classguard.certify(
        model,
        x,
        SIGMA * 2,
        protect=2,
        samples=600,
        alpha=ALPHA,
        fixed=fixed,
        radius="0.1,0.2,0.3,0.4",
    )
    assert (result.radii() > 6.6 - along).sum() <= stats.binom.ppf(0.999, len(x), ALPHA)
    plain = result.records.class_radius[:, 0, 0]
    assert np.nanmedian(result.radii()) > 2 * np.nanmedian(plain)


def test_a_constant_classifier_reaches_the_cap_and_says_so(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        result = classguard.certify(
            Constant(),
            (toys.images(3), [1, 1, 0]),
            0.25,
            samples=1000,
            fixed=True,
            radius="0.5,0.75",
        )
    assert "at most 0.615" in caplog.text
    assert result.radii() == pytest.approx(0.25 * stats.norm.ppf(0.001 ** (1 / 1000)), abs=2e-6)
    assert [result.certified_accuracy(r) for r in (0, 0.5, 0.75)] == pytest.approx(
        [2 / 3, 2 / 3, 0]
    )
    assert {
        (row["status"], row["capped"], row["radius_classifier"])
        for row in samples_of(result, tmp_path)
    } == {("certified", "1", "smoothed")}
    assert "reached the cap" in repr(result)


def test_too_few_samples_for_alpha_are_explained_before_the_run():
    with pytest.raises(classguard.InputError, match="unanimous vote abstains"):
        classguard.certify(Constant(), toys.images(3), 0.25, samples=8)


def test_a_model_that_fails_under_noise_is_flagged_with_the_remedies():
    check = classguard.check(toys.linear(), toys.labelled(toys.linear(), 100), sigma=2)
    (warning,) = (
        each.text
        for each in check.findings
        if "Under noise" in each.text and each.level == "warning"
    )
    assert "`denoiser`" in warning
    assert "Gaussian noise" in warning


def test_an_image_on_the_boundary_abstains_and_is_held_back(tmp_path):
    x = torch.full((4, *toys.SHAPE), 0.5)
    result = classguard.certify(toys.linear(2), (x, [0] * 4), SIGMA, samples=2000)
    assert result.predictions().tolist() == [-1] * 4
    assert result.rejected(0.05).all()
    assert {
        (row["status"], row["prediction"], row["radius"]) for row in samples_of(result, tmp_path)
    } == {("abstained", "", "")}


def test_logits_that_are_not_numbers_under_noise_make_an_image_inconclusive():
    class Root(nn.Module):
        def forward(self, images):
            return torch.stack([images.sqrt().flatten(1).sum(1), images.new_zeros(len(images))], 1)

    result = classguard.certify(Root(), toys.images(4), 0.25, samples=200)
    assert result.metrics(0.25).inconclusive == 4
    assert np.isnan(result.radii()).all()


def test_neither_the_batch_size_nor_an_identity_denoiser_changes_a_certificate():
    model, data = toys.linear(), toys.labelled(toys.linear(), 12)
    first, *others = (
        classguard.certify(model, data, "0.05,0.1", samples=500, **more).records
        for more in ({}, {"batch_size": 7}, {"denoiser": nn.Identity()})
    )
    assert np.isfinite(first.class_radius).any()
    for other in others:
        np.testing.assert_array_equal(first.class_radius, other.class_radius)


@pytest.mark.parametrize(("kind", "scale"), [("unit", 1), ("signed", 2)])
def test_noise_is_unclipped_and_doubles_for_a_denoiser_in_minus_one_to_one(kind, scale):
    x = torch.full((1, *toys.SHAPE), 0.5)
    classguard.certify(
        toys.linear(), x, 0.5, samples=2000, fixed=True, denoiser=Spy(), denoiser_range=kind
    )
    seen = torch.cat(Spy.seen)[-2000:]
    assert (seen.mean(), seen.std()) == pytest.approx((1 - scale / 2, 0.5 * scale), abs=0.01)


def test_no_batch_grows_with_the_number_of_samples_and_all_are_full():
    Spy.seen.clear()
    classguard.certify(
        toys.linear(), toys.images(16), SIGMA, samples=5000, denoiser=Spy(), batch_size=128
    )
    epsilons = [len(batch) for batch in Spy.seen]
    assert max(epsilons) <= 128
    assert np.average(epsilons, weights=epsilons) > 110


def test_the_strict_rule_holds_back_exactly_what_is_not_certified():
    model, (x, labels) = toys.linear(), toys.labelled(toys.linear(), 60)
    result = classguard.certify(
        model, (x, labels), 0.05, protect=0, samples=1000, radius="0.02,0.06"
    )
    voted, radii = result.predictions(), result.radii()
    for eps in (0.02, 0.06):
        held = (voted == -1) | ((voted != 0) & ~(radii >= eps))
        row = result.metrics(eps)
        assert result.rejected(eps).tolist() == held.tolist()
        assert (row.true_rejections, row.tp) == (
            (held & (result.labels == 0)).sum(),
            ((voted == 0) & (result.labels == 0)).sum(),
        )
        assert row.certified_rate == pytest.approx((~held & (voted != 0)).mean())
        assert 0 < row.certified_rate < 1
    searched = classguard.protect(model, (x, labels), 0, norm="l2", eps="0.02,0.06")
    assert result.rejected(0.06, rule="search").tolist() == searched.rejected(0.06).tolist()


def test_in_linf_the_strict_rule_needs_the_radius_times_the_root_of_the_dimension():
    data = toys.images(2), [1, 1]
    result = classguard.certify(
        Constant(), data, 0.25, samples=1000, fixed=True, norm="linf", eps="0.051,0.052"
    )
    assert (result.rejected(0.051).any(), result.rejected(0.052).all()) == (
        False,
        True,
    )  # 0.6158 / 12


def test_a_stopped_run_resumes_to_the_same_certificates(tmp_path):
    model, data, denoiser = toys.linear(), toys.labelled(toys.linear(), 30), nn.Conv2d(3, 3, 1)
    values = {
        "sigma": "0.05,0.1",
        "samples": 400,
        "protect": 0,
        "attack_eps": 0.1,
        "attack_steps": 2,
    }
    whole = classguard.certify(model, data, denoiser=denoiser, **values)
    settings = classguard.RunSettings.parse(
        {"model": "python:", "data": "python:", "denoiser": "python:", **values}
    )
    events = classguard.run(settings, tmp_path / "run", model=model, data=data, denoiser=denoiser)
    (first,) = islice((event for event in events if isinstance(event, Recorded)), 1)
    events.close()
    stored = classguard.open_run(tmp_path / "run")
    np.testing.assert_array_equal(
        stored.records.votes, first.records.votes[np.argsort(first.records.index)]
    )
    with pytest.raises(classguard.InputError, match="denoiser's weights"):
        classguard.resume(tmp_path / "run", model, data, denoiser=nn.Conv2d(3, 3, 1))
    resumed = classguard.resume(tmp_path / "run", model, data, denoiser=denoiser)
    for name in ("voted", "class_radius", "clearance", "draws", "votes"):
        np.testing.assert_array_equal(getattr(resumed.records, name), getattr(whole.records, name))


def test_the_copies_on_show_are_the_first_that_were_drawn():
    Spy.seen.clear()
    x = toys.images(1)
    result = classguard.certify(
        toys.linear(), x, SIGMA, samples=20, selection=20, fixed=True, denoiser=Spy()
    )
    drawn = torch.cat(Spy.seen)[-40:].clamp(0, 1).numpy()
    shown = noisy_samples(
        result._setup, result.info.settings, result.info.protected, x[0].numpy(), 0, 0, 0
    )
    np.testing.assert_array_equal([each.noisy for each in shown], drawn[: len(shown)])


def test_code_that_only_a_settings_file_names_is_not_run(tmp_path):
    (tmp_path / "evil.py").write_text("raise SystemExit('it ran')")
    (tmp_path / "settings.toml").write_text('denoiser = "evil.py:build"\nsigma = 0.25')
    with pytest.raises(classguard.InputError, match="`trust=True`"):
        classguard.certify("demo:robust", "demo:fashion-mnist", settings=tmp_path / "settings.toml")


def test_dncnn_weights_are_recognised_with_or_without_batch_norm():
    middle = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), *middle, nn.Conv2d(8, 3, 3, padding=1)
    )
    x = toys.images(4)
    net(x)
    weights = {f"module.dncnn.{key}": value for key, value in net.state_dict().items()}
    torch.testing.assert_close(dncnn_from(weights, "f").eval()(x), x - net.eval()(x))
    with pytest.raises(classguard.InputError, match="no DnCNN"):
        dncnn_from(toys.convolutional().state_dict(), "f")


@pytest.mark.parametrize(("sigma", "time"), [(0.25, 145), (0.5, 259), (1, 396)])
def test_diffusion_takes_the_published_time_step_and_undoes_known_noise(sigma, time):
    diffusers = pytest.importorskip("diffusers")
    scheduler, clean, noise = (
        diffusers.DDPMScheduler(),
        2 * toys.images(2) - 1,
        torch.randn(2, *toys.SHAPE),
    )

    class Oracle(nn.Module):
        def forward(self, _images, _time):
            return SimpleNamespace(sample=noise)

    denoiser = OneShot(Oracle(), scheduler, 2 * sigma)
    assert denoiser.time == time
    torch.testing.assert_close(denoiser(clean + 2 * sigma * noise), clean, atol=0.03, rtol=0)


def test_a_saved_diffusion_pipeline_is_a_denoiser(tmp_path):
    toys.save_diffusion(pytest.importorskip("diffusers"), tmp_path / "ddpm")
    result = classguard.certify(
        toys.linear(), toys.images(2), 0.25, samples=40, selection=8, denoiser=tmp_path / "ddpm"
    )
    assert result.info.denoiser_name == "ddpm"
    assert result.records.draws.all()


def test_dncnn_lifts_a_standard_model_under_noise_as_published(reference):
    def accuracy(**more):
        model, data = reference / "models/resnet56-4bfd9763.th", reference / "cifar10/test.npz"
        result = classguard.certify(
            model,
            data,
            0.25,
            limit=300,
            samples=1,
            certificate="predict",
            fixed=True,
            force=True,
            radius=1e-4,
            **more,
        )
        return (result.records.votes[:, 0, 0, 0, 0] == result.labels).mean()

    assert accuracy() == pytest.approx(0.15, abs=0.1)
    assert accuracy(denoiser=reference / "models/dncnn_color_sigma60to70.pt") == pytest.approx(
        0.58, abs=0.13
    )
