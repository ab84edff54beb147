"""Checkpoints, exported models and Hugging Face folders give the logits of the model saved."""

import argparse
import collections
import contextlib
import os
import warnings
import zipfile

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.errors import ConsentError, UnreadableError
from classguard.models.cifar_resnet import CifarResNet
from classguard.runs.settings import SetupSettings
from classguard.runs.setup import set_up

RAW = {"mean": 0, "std": 1}


def load(path, data, **settings):
    return set_up(SetupSettings.parse({"model": path, "data": "python:", **settings}), data=data)


def noise(count, channels=3, side=32):
    return torch.rand(count, channels, side, side, generator=torch.Generator().manual_seed(0))


def assert_loads_as(model, path, x, **settings):
    setup = load(path, x, **RAW, **settings)
    torch.testing.assert_close(setup.classifier.logits(x), model.eval()(x), atol=1e-4, rtol=1e-4)
    return setup


def prefixed(weights, prefix):
    return {prefix + key: value for key, value in weights.items()}


def lightning(weights):
    extras = {"criterion.weight": torch.ones(7), "accuracy.total": torch.tensor(0)}
    options = argparse.Namespace(rates=np.arange(3.0), groups=collections.defaultdict(list, a=[1]))
    return {"state_dict": prefixed(weights, "model.") | extras, "hyper_parameters": options}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: weights,
        lambda weights: {"epoch": 3, "state_dict": prefixed(weights, "module.")},
        lambda weights: {"student": prefixed(weights, "_orig_mod.module."), "loss": np.float64(1)},
        lambda weights: {
            f"part{i}.{key.split('.')[-1]}": v for i, (key, v) in enumerate(weights.items())
        },
        lightning,
    ],
)
def test_a_state_dict_loads_however_it_was_wrapped(tmp_path, wrap):
    model = CifarResNet(32, classes=7)
    torch.save(wrap(model.state_dict()), tmp_path / "net.ckpt")
    setup = assert_loads_as(model, tmp_path / "net.ckpt", noise(3), shortcut="centred")
    assert setup.network.name == "ResNet-32"


def with_dropout_head():
    model = torchvision.models.resnet18()
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 5))
    return model


@pytest.mark.parametrize(
    ("build", "channels", "suffix"),
    [
        (with_dropout_head, 3, "pth"),
        (lambda: torchvision.models.mobilenet_v3_small(num_classes=2), 3, "safetensors"),
        (lambda: torchvision.models.squeezenet1_1(num_classes=3), 3, "pt"),
        (lambda: timm.create_model("convnext_atto", num_classes=4, in_chans=1), 1, "safetensors"),
    ],
)
def test_a_fine_tuned_architecture_is_recognised(tmp_path, build, channels, suffix):
    model, path = build(), tmp_path / f"net.{suffix}"
    (save_file if suffix == "safetensors" else torch.save)(model.state_dict(), path)
    assert_loads_as(model, path, noise(3, channels), size=32)


def test_architectures_that_share_their_weights_shapes_are_told_apart_by_the_data(tmp_path):
    torch.manual_seed(0)
    model, x = timm.create_model("tf_efficientnet_lite0", num_classes=4), noise(40)
    for layer in model.modules():
        layer.momentum = 1.0
    model.train()(x)
    model.eval().classifier.weight.data *= 5
    torch.save(model.state_dict(), tmp_path / "net.pt")
    setup = load(tmp_path / "net.pt", (x, model(x).argmax(1)), size=32, **RAW)
    ranked = [each.network.name for each in setup.ranking]
    assert ranked[0] == "tf_efficientnet_lite0"
    assert "efficientnet_lite0" in ranked
    with pytest.raises(InputError, match="--arch"):
        load(tmp_path / "net.pt", x, size=32, **RAW)
    wrong = {"arch": "efficientnet_lite0", "size": 32, **RAW}
    with pytest.raises(InputError, match="--arch timm:tf_efficientnet_lite0"):
        classguard.protect(tmp_path / "net.pt", (x, model(x).argmax(1)), 0, **wrong)


@pytest.mark.parametrize("build", [lambda: CifarResNet(20), torchvision.models.resnet18])
def test_a_missing_weight_is_named(tmp_path, build):
    weights = build().state_dict()
    del weights["layer2.1.bn1.bias"]
    torch.save(weights, tmp_path / "net.pt")
    with pytest.raises(InputError, match=r"lacks layer2\.1\.bn1\.bias"):
        load(tmp_path / "net.pt", noise(2))


def test_a_layer_beside_a_known_backbone_is_never_dropped(tmp_path):
    weights = prefixed(CifarResNet(20).state_dict(), "backbone.") | {
        "head.weight": torch.ones(2, 10)
    }
    torch.save(weights, tmp_path / "net.pt")
    with pytest.raises(InputError):
        load(tmp_path / "net.pt", noise(2), shortcut="centred", **RAW)


def test_weights_load_into_the_users_own_function(tmp_path):
    (tmp_path / "net.py").write_text("import toys\ndef build(): return toys.linear(seed=5)")
    torch.save(prefixed(toys.linear().state_dict(), "module."), tmp_path / "w.pt")
    assert_loads_as(
        toys.linear(), f"{tmp_path}/net.py:build", toys.images(3), weights=tmp_path / "w.pt"
    )


@pytest.mark.parametrize("call", [open, os.mkfifo if hasattr(os, "mkfifo") else open, eval])
def test_opening_a_checkpoint_runs_none_of_its_code(tmp_path, call):
    target = str(tmp_path / "sprung")
    arguments = {open: (target, "w"), eval: (f"open({target!r}, 'w')",)}.get(call, (target,))

    class Trap:
        def __reduce__(self):
            return call, arguments

    torch.save({"trap": Trap(), "state_dict": CifarResNet(20).state_dict()}, tmp_path / "net.pt")
    with contextlib.suppress(ConsentError):
        load(tmp_path / "net.pt", noise(2), shortcut="centred", **RAW)
    assert not (tmp_path / "sprung").exists()


class OneAtATime(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = toys.convolutional()

    def forward(self, x):
        return (10 * self.layers[4:](self.layers[:3](x).reshape(1, -1))).softmax(1)


def save_onnx(model, example, path):
    torch.onnx.export(model, (example,), path, dynamo=False, opset_version=13)


SAVERS = {
    "onnx": save_onnx,
    "export": lambda model, x, path: torch.export.save(torch.export.export(model, (x,)), path),
    "script": lambda model, x, path: torch.jit.trace(model, x).save(path),
    "pickle": lambda model, _, path: torch.save(model, path),
}


@pytest.mark.parametrize(
    ("kind", "build", "batch"),
    [
        *((kind, toys.convolutional, 1) for kind in SAVERS),
        *((kind, OneAtATime, 1) for kind in ("onnx", "export", "script")),
        ("export", toys.convolutional, 4),
    ],
)
def test_an_exported_model_gives_the_originals_distances(tmp_path, kind, build, batch):
    x, path = toys.images(10), tmp_path / "net.pt2"
    with warnings.catch_warnings(action="ignore"):
        SAVERS[kind](build().eval(), x[:batch], path)
    if kind != "onnx":
        with pytest.raises(ConsentError, match="--trust"):
            classguard.protect(path, x, 0, **RAW)
    result = classguard.protect(path, x, 0, trust=kind != "onnx" or None, **RAW)
    expected = classguard.protect(toys.convolutional(), x, 0)
    assert result.distances() == pytest.approx(expected.distances(), rel=0.05)
    assert result.info.settings.trust is None


def test_an_onnx_model_may_take_its_channels_last(tmp_path):
    class Keras(nn.Sequential):
        def forward(self, x):
            return super().forward(x.permute(0, 3, 1, 2))

    x = toys.images(3)
    with warnings.catch_warnings(action="ignore"):
        save_onnx(
            Keras(*toys.convolutional()).eval(), x[:1].permute(0, 2, 3, 1), tmp_path / "k.onnx"
        )
    assert_loads_as(toys.convolutional(), tmp_path / "k.onnx", x)


@pytest.mark.parametrize(
    ("family", "resample"), [("resnet", "BICUBIC"), ("vit", "BILINEAR"), ("vit", "NEAREST")]
)
def test_a_hugging_face_folder_brings_its_preprocessing_and_names(tmp_path, family, resample):
    import transformers as hf

    names = {"id2label": {0: "benign", 1: "tumour"}}
    if family == "vit":
        small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        model = hf.ViTForImageClassification(hf.ViTConfig(image_size=32, **small, **names))
        processor = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], **names)
        model = hf.ResNetForImageClassification(config)
        processor = hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875)
    processor.resample = Image.Resampling[resample]
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    photo = Image.fromarray((255 * noise(1)[0]).byte().permute(1, 2, 0).numpy()).resize((108, 72))
    result = classguard.protect(tmp_path, [(photo, 1)], "tumour")
    expected = model.eval()(**processor(photo, return_tensors="pt")).logits[0].detach().numpy()
    assert result.pictures(0).clean.logits == pytest.approx(expected, abs=2e-3)
    assert result.info.protected == (1,)
    assert result.info.frame.interpolation == resample.lower()


def cut_short(save):
    def write(path):
        save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    return write


def oversized(path):
    with path.open("wb") as file:
        file.truncate(21 * 10**9)


def other_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "hello")


WEIGHTS = CifarResNet(20).state_dict()


@pytest.mark.parametrize(
    ("write", "says"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: path.write_text("\n<!DOCTYPE html>"), "web page"),
        (lambda path: path.write_text("some notes"), "no kind of model"),
        (lambda path: torch.save({"epoch": 1}, path), "no weights"),
        (other_archive, "archive of something else"),
        (oversized, "limit of 20.0 GB"),
        (cut_short(lambda path: torch.save(WEIGHTS, path)), "cut short"),
        (
            cut_short(lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)),
            "cut short",
        ),
        (cut_short(lambda path: save_file(WEIGHTS, path)), "cut short"),
        (cut_short(lambda path: save_onnx(toys.linear(), toys.images(1), path)), "cut short"),
    ],
)
def test_a_file_that_is_no_whole_model_gets_its_own_message(tmp_path, write, says):
    with warnings.catch_warnings(action="ignore"):
        write(tmp_path / "net.pt")
    with pytest.raises(UnreadableError, match=says):
        load(tmp_path / "net.pt", noise(2))
