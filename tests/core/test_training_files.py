"""What a training writes, and what it refuses."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.errors import ConsentError
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.train import checkpointer, pipeline
from classguard.runs.train.settings import TrainSettings

QUICK = {"epochs": 1, "batch_size": 16, "precision": "float32"}
NET = f"""
import sys
sys.path.append({str(toys.FOLDER)!r})
import toys
def build():
    return toys.convolutional()
"""


@pytest.fixture
def data(tmp_path):
    return toys.save_npz(tmp_path / "data.npz", 80)


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for at in range(24):
        (folder := tmp_path / "photos" / toys.NAMES[at % 3]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(256, size=(40 + at, 50, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{at}.png")
    return tmp_path / "photos"


def assert_reopens(trained, data):
    setup = set_up(SetupSettings.parse({"model": trained.path, "data": data}))
    images = setup.images
    torch.testing.assert_close(
        setup.classifier.logits(images), trained.model(images), atol=1e-3, rtol=1e-3
    )
    return setup


def stop_after(steps, settings, out, *objects):
    """In the middle of the step after."""
    with closing(pipeline.train(TrainSettings.parse(settings), out, False, *objects)) as events:
        for event in events:
            if not (steps := steps - isinstance(event, pipeline.Stepped)):
                next(events), next(events)
                return


@pytest.mark.parametrize("arch", ["small-cnn", "resnet20", "resnet18", "timm:test_resnet"])
def test_a_new_model_opens_with_no_settings_and_so_does_its_fine_tuning(arch, photos, tmp_path):
    settings = QUICK | {"size": "32x40", "fit": "squash", "augment": "crop-flip"}
    first = classguard.train(
        None, photos, "standard", tmp_path / "a.safetensors", arch=arch, **settings
    )
    assert assert_reopens(first, photos).reader.labels.classes.names == tuple(toys.NAMES[:3])
    second = classguard.train(first.path, photos, "gaussian", **QUICK)
    first.path.unlink()
    assert assert_reopens(second, photos).shape == (3, 32, 40)
    assert str(tmp_path).encode() not in second.path.read_bytes()


def test_a_model_built_by_code_opens_beside_that_code_and_only_with_consent(data, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "net.py").write_text(NET)
    out, settings = home / "m.safetensors", QUICK | {"mean": 0.4, "std": 0.3, "force": True}
    trained = classguard.train(f"{home}/net.py:build", data, "pgd", out, **settings)
    assert_reopens(trained, data)
    moved = shutil.move(home, tmp_path / "moved") / out.name
    with pytest.raises(ConsentError):
        classguard.check(moved, data)
    assert classguard.check(moved, data, trust=True, force=True).info.class_names == tuple(
        toys.NAMES
    )


def test_an_onnx_model_can_be_trained(data, tmp_path):
    graph = tmp_path / "m.onnx"
    torch.onnx.export(toys.linear().eval(), (toys.images(2),), graph)
    trained = classguard.train(graph, data, "pgd", mean=0, std=1, **QUICK)
    assert not torch.allclose(trained.model(toys.images(2)), toys.linear()(toys.images(2)))
    assert_reopens(trained, data)


def test_a_python_modules_file_loads_back_into_it(data):
    trained = classguard.train(toys.convolutional(), data, "standard", force=True, **QUICK)
    (model := toys.convolutional()).load_state_dict(load_file(trained.path))
    torch.testing.assert_close(model(toys.images()), trained.model(toys.images()))
    with pytest.raises(InputError, match="give this file as `weights`"):
        classguard.check(trained.path, data)


def test_weights_given_to_code_still_keep_a_run_to_their_held_out_images(data, tmp_path):
    settings = QUICK | {"holdout": 7, "force": True}
    trained = classguard.train(toys.convolutional(), data, "standard", **settings)
    (code := tmp_path / "net.py").write_text("from toys import convolutional\n")
    model = f"{code}:convolutional"
    assert len(classguard.protect(model, data, 0, weights=trained.path, force=True).index) == 7


@pytest.mark.parametrize("recipe", ["pgd", "gaussian", "bounds", "stability"])
def test_a_stopped_training_resumes_to_the_very_same_weights(recipe, data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "COPYING_SHARE", np.inf)
    model = nn.Sequential(nn.Dropout(0.1), toys.convolutional())
    settings = QUICK | {"recipe": recipe, "epochs": 3, "augment": "shift-flip", "force": True}
    whole = classguard.train(model, data, **settings)
    stop_after(
        6, settings | {"model": "python:", "data": data}, out := tmp_path / "m.safetensors", model
    )
    checkpoint = tmp_path / "m.checkpoint.safetensors"
    assert len(load_file(checkpoint)["classguard/losses"]) == 5
    assert not out.exists()
    resumed = classguard.resume_training(out, model)
    assert (resumed.losses, resumed.history) == (whole.losses, whole.history)
    torch.testing.assert_close(load_file(out), load_file(whole.path), atol=0, rtol=0)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data.npz", out.name]


def test_a_new_model_of_a_zoo_keeps_its_preprocessing_when_resumed(photos, tmp_path):
    settings = QUICK | {
        "data": photos,
        "arch": "timm:test_resnet",
        "recipe": "standard",
        "epochs": 3,
    }
    stop_after(1, settings, out := tmp_path / "m.safetensors")
    assert classguard.resume_training(out).losses == classguard.train(None, **settings).losses


def test_resuming_on_other_images_is_refused_and_the_checkpoint_is_untouched(data, tmp_path):
    stop_after(2, QUICK | {"data": data, "arch": "small-cnn"}, out := tmp_path / "m.safetensors")
    before = (checkpoint := tmp_path / "m.checkpoint.safetensors").read_bytes()
    with pytest.raises(InputError, match="classguard resume"):
        classguard.train(None, data, out=out)
    with pytest.raises(InputError, match="not those that this training began with"):
        classguard.resume_training(out, data=toys.save_npz(tmp_path / "other.npz", 81))
    with pytest.raises(InputError, match="`rate` cannot change"):
        classguard.resume_training(out, rate=1)
    assert checkpoint.read_bytes() == before
    assert_reopens(classguard.resume_training(checkpoint), data)
    with pytest.raises(InputError, match="is finished"):
        classguard.resume_training(out)


@pytest.mark.parametrize("rate", [300, 1e30])
def test_a_diverged_loss_stops_and_leaves_weights_from_before(rate, data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "COPYING_SHARE", np.inf)
    settings = QUICK | {"arch": "small-cnn", "schedule": "cifar10", "rate": rate, "epochs": 9}
    with pytest.raises(InputError, match=r"diverged.*lower `rate`"):
        classguard.train(None, data, "standard", out := tmp_path / "m.safetensors", **settings)
    assert not out.exists()
    setup = set_up(
        SetupSettings.parse({"model": tmp_path / "m.checkpoint.safetensors", "data": data})
    )
    assert setup.scored.logits.abs().max() < 100


def test_the_original_and_other_peoples_files_are_never_overwritten(data, tmp_path):
    first = classguard.train(
        None, data, "standard", tmp_path / "a.safetensors", arch="small-cnn", **QUICK
    )
    (link := tmp_path / "link.safetensors").symlink_to(first.path)
    save_file({"weight": torch.ones(1)}, other := tmp_path / "other.safetensors")
    before = first.path.read_bytes(), other.read_bytes()
    for out, cause in ((first.path, "original"), (link, "original"), (other, "not made by")):
        with pytest.raises(InputError, match=cause):
            classguard.train(first.path, data, out=out, overwrite=True)
    with pytest.raises(InputError, match="`overwrite=True`"):
        classguard.train(None, data, out=first.path)
    assert (first.path.read_bytes(), other.read_bytes()) == before


def test_a_run_on_the_training_data_takes_only_the_images_that_training_never_saw(tmp_path):
    seen, images = set(), toys.images(100)
    images[:, 0, 0, 0] = torch.arange(100) / 100
    np.savez(data := tmp_path / "d.npz", images=images.numpy(), labels=np.arange(100) % 4)

    def spy(module, inputs):
        if module.training and isinstance(module, nn.Conv2d) and module.in_channels == 3:
            seen.update((100 * inputs[0][:, 0, 0, 0]).round().tolist())

    settings = {"arch": "small-cnn", "mean": 0, "std": 1, "augment": "none", "holdout": 20}
    with nn.modules.module.register_module_forward_pre_hook(spy):
        trained = classguard.train(None, data, "standard", **QUICK | settings)
    assert set(classguard.reject(trained.path, data, force=True).index) == set(range(100)) - seen
    everything = classguard.reject(trained.path, data, holdout=0, force=True)
    assert len(everything.index) == 100
    assert any("flatter" in note for note in everything.info.notes)


def test_an_unreadable_image_is_skipped_and_counted(photos):
    (photos / "ant" / "0.png").write_bytes(b"cut short")
    settings = QUICK | {"arch": "small-cnn", "holdout": 0, "batch_size": 8}
    assert classguard.train(None, photos, "standard", **settings).skipped == 1


def test_a_file_of_a_later_format_is_refused(data, tmp_path):
    trained = classguard.train(None, data, "standard", arch="small-cnn", **QUICK)
    with safe_open(trained.path, "pt") as file:
        card = json.loads(file.metadata()["classguard"]) | {"format": 3, "size": "new"}
    save_file(
        load_file(trained.path),
        later := tmp_path / "l.safetensors",
        {"classguard": json.dumps(card)},
    )
    with pytest.raises(InputError, match="newer classguard"):
        classguard.check(later, data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "pgd", "sigma": 0.25}, "`sigma` is not for the recipe pgd"),
        ({"recipe": "denoiser"}, "give that as `model`"),
        ({"eps": 8}, "did you mean 8/255"),
        ({"holdout": 80}, "once `holdout` is set aside"),
        ({"arch": "resnet21"}, "did you mean"),
        ({"out": "m.pt"}, "ends in .safetensors"),
        ({"data": toys.images()}, "labels"),
        ({"model": nn.Sequential(toys.linear(), nn.Tanh()), "recipe": "bounds"}, "Tanh"),
        ({"model": "demo:denoiser"}, "no demo model"),
    ],
)
def test_a_mistake_is_named(settings, message, data):
    with pytest.raises(InputError, match=message):
        classguard.train(**{"model": None, "data": data} | settings)


def test_a_format_1_checkpoint_opens_as_a_model_and_resumes(tmp_path):
    path = shutil.copy(toys.FOLDER / "stored/format-1.checkpoint.safetensors", tmp_path)
    stored = load_file(path)["classguard/losses"].tolist()
    assert len(classguard.reject(path, "demo:fashion-mnist", cost=False).index) == 20
    trained = classguard.resume_training(path)
    assert list(trained.losses[: len(stored)]) == stored
    assert (len(stored), len(trained.losses)) == (5, 16)
    assert trained.losses[-1] < min(stored)
