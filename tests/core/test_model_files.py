"""Checkpoints and Hugging Face folders give the logits of the model saved."""

import argparse
import collections
import contextlib
import os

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
from classguard.errors import ConsentError
from classguard.models.cifar_resnet import CifarResNet
from loaded import RAW, assert_loads_as, load, noise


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
