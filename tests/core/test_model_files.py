"""Checkpoints give the logits of the model saved."""

import argparse
import collections
import contextlib
import copy
import os
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms

import classguard
import toys
from classguard import InputError
from classguard.errors import ConsentError
from classguard.frames import Frame
from classguard.models.checkpoints.pickles import read_inert
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.loading import load_networks
from classguard.models.settings import ModelSettings
from classguard.models.small_cnn import small_cnn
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
    with pytest.raises(InputError, match="`arch`"):
        load(tmp_path / "net.pt", x, size=32, **RAW)
    wrong = {"arch": "efficientnet_lite0", "size": 32, **RAW}
    with pytest.raises(InputError, match="`arch='timm:tf_efficientnet_lite0'`"):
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
@pytest.mark.parametrize("zipped", [True, False])
def test_opening_a_checkpoint_runs_none_of_its_code(tmp_path, call, zipped):
    target = str(tmp_path / "sprung")
    arguments = {open: (target, "w"), eval: (f"open({target!r}, 'w')",)}.get(call, (target,))

    class Trap:
        def __reduce__(self):
            return call, arguments

    content = {"trap": Trap(), "state_dict": CifarResNet(20).state_dict()}
    torch.save(content, tmp_path / "net.pt", _use_new_zipfile_serialization=zipped)
    with contextlib.suppress(ConsentError):
        load(tmp_path / "net.pt", noise(2), shortcut="centred", **RAW)
    assert not (tmp_path / "sprung").exists()


def candidates(path, **settings):
    return load_networks(ModelSettings.parse({"model": path, **settings}))


def assert_same(network, model, x):
    with torch.no_grad():
        torch.testing.assert_close(network.body().eval()(x), model.eval()(x))


def cnn(seed):
    torch.manual_seed(seed)
    return small_cnn(3, 3, (32, 32))


def averaged(model):
    return torch.optim.swa_utils.AveragedModel(model).state_dict()


LAYOUTS = {
    "state_dict state_dict_ema": lambda a, b: {"state_dict_ema": b, "state_dict": a},
    "model model_ema": lambda a, b: {"model": a, "model_ema": prefixed(b, "module.")},
    "student teacher": lambda a, b: {"student": a, "teacher": b, "loss": {"weight": torch.ones(3)}},
    "net ema.module": lambda a, b: {"net": a, "ema": {"module": b, "updates": 7}},
    "model ema": lambda a, b: {"state_dict": prefixed(b, "ema.") | prefixed(a, "model.")},
    "net model_ema": lambda a, b: prefixed(a, "net.") | prefixed(b, "model_ema.module."),
    "state_dict ema": lambda a, b: a | prefixed(b, "ema."),
    "model swa_model": lambda a, _: {"model": a, "swa_model": averaged(cnn(1))},
    "model ema.ema_model": lambda a, b: (
        prefixed(a, "model.") | prefixed(a, "ema.online_model.") | prefixed(b, "ema.ema_model.")
    ),
}


@pytest.mark.parametrize("keys", LAYOUTS)
@pytest.mark.parametrize("own_code", [False, True])
def test_each_set_of_weights_is_a_candidate_with_a_name(tmp_path, keys, own_code):
    models, path = [cnn(0), cnn(1)], tmp_path / "net.pt"
    torch.save(LAYOUTS[keys](*(model.state_dict() for model in models)), path)
    source, more = path, {}
    if own_code:
        code = (
            "from classguard.models.small_cnn import *\nbuild = lambda: small_cnn(3, 3, (32, 32))"
        )
        (tmp_path / "net.py").write_text(code)
        source, more = f"{tmp_path}/net.py:build", {"weights": path}
    found = candidates(source, **more)
    assert [each.settled["weights_key"] for each in found] == keys.split()
    for network, model, key in zip(found, models, keys.split(), strict=True):
        assert_same(network, model, noise(2))
        (named,) = candidates(source, weights_key=key, **more)
        assert_same(named, model, noise(2))
    with pytest.raises(InputError, match="no weights 'zzz'; choose from"):
        candidates(source, weights_key="zzz", **more)


def test_the_set_of_weights_that_fits_the_labels_is_taken(tmp_path):
    last, ema, x = cnn(0), cnn(1), noise(60)
    with torch.no_grad():
        ema[-1].bias -= ema(x).mean(0)
        for each in ema[-1].parameters():
            each *= 1000
    torch.save({"state_dict": last.state_dict(), "ema": ema.state_dict()}, tmp_path / "net.pt")
    assert load(tmp_path / "net.pt", (x, ema(x).argmax(1)), **RAW).settings.weights_key == "ema"


def test_an_average_of_the_parameters_alone_takes_the_models_statistics(tmp_path):
    model = CifarResNet(20)
    model(noise(4))
    ema = copy.deepcopy(model)
    for each in ema.parameters():
        each.data *= 0.9
    saved = {"model": model.state_dict(), "ema": dict(ema.named_parameters())}
    torch.save(saved, tmp_path / "net.pt")
    assert_same(candidates(tmp_path / "net.pt", weights_key="ema")[0], ema, noise(2))


def test_another_model_never_stands_in_for_the_main_one(tmp_path):
    saved = {"model": nn.Linear(5, 2).state_dict(), "teacher": cnn(0).state_dict()}
    torch.save(saved, tmp_path / "net.pt")
    with pytest.raises(InputError, match="`weights_key` can name teacher"):
        candidates(tmp_path / "net.pt")


def chain(features, activation):
    hidden = nn.Linear(features, 24), activation(), nn.BatchNorm1d(24), nn.Dropout()
    return nn.Sequential(nn.Dropout(), *hidden, nn.Linear(24, 3))


def named_chain(features, activation):
    layers = {"hidden": nn.Linear(features, 24), "bn": nn.BatchNorm1d(24), "act": activation()}
    return nn.Sequential(collections.OrderedDict(layers | {"end": nn.Linear(24, 3)}))


def zoo_model(arch, **options):
    library, _, name = arch.partition(":")
    build = timm.create_model if library == "timm" else torchvision.models.get_model
    return build(name, num_classes=3, **options)


def vary(model):
    """As training would, so that no layer does nothing, and the signal reaches the head."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d):
            nn.init.normal_(layer.running_mean)
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    return model


@pytest.mark.parametrize(
    ("arch", "place", "head", "activation"),
    [
        ("torchvision:resnet18", "fc", lambda: chain(512, nn.ReLU), "relu"),
        ("torchvision:shufflenet_v2_x0_5", "fc", lambda: named_chain(1024, nn.GELU), "gelu"),
        ("torchvision:mnasnet0_5", "classifier", lambda: chain(1280, nn.Tanh), "tanh"),
        ("torchvision:mnasnet0_5", "classifier", lambda: nn.Linear(1280, 3), None),
        ("torchvision:mobilenet_v3_small", "classifier.3", lambda: chain(1024, nn.SiLU), "silu"),
        ("timm:convnext_atto", "head.fc", lambda: chain(320, nn.Dropout), "none"),
    ],
)
def test_a_head_of_several_layers_is_rebuilt(tmp_path, arch, place, head, activation):
    model = zoo_model(arch)
    model.set_submodule(place, head())
    torch.save(lightning(vary(model).state_dict()), tmp_path / "net.ckpt")
    found = [each for each in candidates(tmp_path / "net.ckpt") if each.settled["arch"] == arch]
    offered = [each.settled.get("arch_options", {}).get("head_activation") for each in found]
    assert offered == (["relu", "gelu", "silu", "tanh", "none"] if activation else [None])
    assert_same(found[offered.index(activation)], model, noise(2))


def test_a_trained_model_keeps_its_heads_activation_and_its_channel_order(tmp_path):
    model, x = zoo_model("torchvision:shufflenet_v2_x0_5"), noise(12)
    model.fc = named_chain(1024, nn.Tanh)
    torch.save(vary(model).state_dict(), tmp_path / "net.pt")
    told = {"arch_options": {"head_activation": "tanh"}, "channel_order": "bgr", "size": 32, **RAW}
    quick = {"epochs": 1, "holdout": 4, "rate": 1e-9, "force": True}
    data, out = (x, torch.arange(12) % 3), tmp_path / "out.safetensors"
    trained = classguard.train(tmp_path / "net.pt", data, "standard", out, **told, **quick)
    (tmp_path / "net.pt").unlink()
    (network,) = candidates(trained.path)
    model.load_state_dict(
        dict(zip(model.state_dict(), network.body().state_dict().values(), strict=True))
    )
    torch.testing.assert_close(network.module().eval()(x), model.eval()(x.flip(1)))


def test_a_trained_model_keeps_the_output_that_was_chosen(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "class Two(nn.Linear):\n"
        "    def forward(self, x): return super().forward(x.flatten(1)).split(3, 1)\n"
        "def build(): return Two(3072, 6)"
    )
    data, out = (noise(12), torch.arange(12) % 3), tmp_path / "out.safetensors"
    quick = {"epochs": 1, "holdout": 4, "force": True}
    classguard.train(f"{tmp_path}/net.py:build", data, "standard", out, output=1, **quick)
    assert candidates(out)[0].settled["output"] == "1"


TINY_VIT = "timm:vit_tiny_patch16_224"


@pytest.mark.parametrize(
    ("arch", "options", "size"),
    [
        (TINY_VIT, {"img_size": 48, "in_chans": 1}, 48),
        (TINY_VIT, {"img_size": 32, "global_pool": "avg", "class_token": False}, 32),
        (TINY_VIT, {"img_size": 32, "global_pool": "map", "reg_tokens": 4}, 32),
        ("timm:deit_tiny_distilled_patch16_224", {"img_size": 64}, 64),
        ("timm:resnet10t", {"global_pool": "catavgmax"}, None),
    ],
)
def test_builder_options_are_read_from_the_weights(tmp_path, arch, options, size):
    model, channels = vary(zoo_model(arch, **options)), options.get("in_chans", 3)
    save_file(model.state_dict(), tmp_path / "net.safetensors")
    network = candidates(tmp_path / "net.safetensors")[0]
    assert_same(network, model, noise(2, channels, size or 32))
    assert ("size" in network.guessed) == (size is None)
    assert size is None or (network.frame.channels, network.frame.size) == (channels, (size, size))


def test_a_size_that_the_weights_do_not_tell_is_asked_for(tmp_path):
    model = zoo_model(TINY_VIT, img_size=(32, 48))
    torch.save(model.state_dict(), tmp_path / "net.pt")
    with pytest.raises(InputError, match="`size='HEIGHTxWIDTH'`"):
        candidates(tmp_path / "net.pt")
    assert_same(candidates(tmp_path / "net.pt", size="32x48")[0], model, noise(1, 3, 48)[:, :, :32])


@pytest.mark.parametrize(("size", "asked"), [(64, None), (256, 256)])
def test_a_swin_is_built_for_its_size(tmp_path, size, asked):
    model = zoo_model("timm:swin_tiny_patch4_window7_224", img_size=size)
    torch.save(model.state_dict(), tmp_path / "net.pt")
    assert_same(candidates(tmp_path / "net.pt", size=asked)[0], model, noise(1, 3, size))


@pytest.mark.parametrize("aux_logits", [False, True])
def test_googlenet_is_offered_with_and_without_its_input_transform(tmp_path, aux_logits):
    model = zoo_model("torchvision:googlenet", aux_logits=aux_logits, init_weights=False)
    for layer in model.modules():
        layer.momentum = 1.0
    model(noise(4, 3, 64))
    torch.save(model.state_dict(), tmp_path / "net.pt")
    offered = [each.settled["arch_options"] for each in candidates(tmp_path / "net.pt")]
    assert offered == [{"transform_input": True}, {"transform_input": False}]
    (network,) = candidates(tmp_path / "net.pt", arch_options=offered[1])
    assert_same(network, model, noise(2, 3, 64))


@pytest.mark.parametrize("options", [{"pretrained": True}, {"checkpoint_path": "x"}, {"zzz": 1}])
def test_options_that_fetch_weights_or_do_not_exist_are_refused(tmp_path, options):
    torch.save(zoo_model("timm:resnet10t").state_dict(), tmp_path / "net.pt")
    with pytest.raises(InputError, match="`arch_options`"):
        candidates(tmp_path / "net.pt", arch_options=options)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"7.scale": torch.ones(()), "7.zero_point": torch.tensor(0)}, "quantised"),  # torch.ao
        (
            {"7.SCB": torch.ones(3), "7.weight": torch.ones(3, 9).char()},
            "quantised",
        ),  # bitsandbytes
        ({"7.lora_A.weight": torch.ones(2, 100), "7.lora_B.weight": torch.ones(3, 2)}, "LoRA"),
    ],
)
def test_quantised_weights_and_adapters_are_refused_by_name(tmp_path, extra, words):
    torch.save(cnn(0).state_dict() | extra, tmp_path / "net.pt")
    (tmp_path / "net.py").write_text("import toys\ndef build(): return toys.linear()")
    with pytest.raises(InputError, match=words):
        candidates(tmp_path / "net.pt")
    with pytest.raises(InputError, match=words):
        candidates(f"{tmp_path}/net.py:build", weights=tmp_path / "net.pt")


@pytest.mark.parametrize("key", ["model", "ema"])
def test_an_ultralytics_checkpoint_brings_its_names_and_preprocessing(tmp_path, key):
    model = cnn(0).half()
    model.names = {0: "crack", 1: "dent", 2: "good"}
    model.transforms = transforms.Compose(
        [transforms.Resize(36), transforms.CenterCrop(32), transforms.Normalize([0.5], [0.25])]
    )
    saved = {"model": None, "ema": None, "train_args": {"task": "classify", "imgsz": 32}}
    torch.save(saved | {key: model}, tmp_path / "best.pt")
    with pytest.raises(ConsentError):
        candidates(tmp_path / "best.pt")
    (network,) = candidates(tmp_path / "best.pt", trust=True)
    assert network.class_names == ("crack", "dent", "good")
    assert (network.frame, network.guessed) == (Frame(3, (32, 32), "crop", (36, 36)), ())
    assert network.normalisation == ((0.5,), (0.25,))
    saved["train_args"]["task"] = "detect"
    torch.save(saved | {key: model}, tmp_path / "best.pt")
    with pytest.raises(InputError, match="task 'detect'"):
        candidates(tmp_path / "best.pt", trust=True)


def test_the_package_that_a_pickled_model_needs_is_named(reference, monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics", None)
    with pytest.raises(InputError, match="'ultralytics'; install that package"):
        candidates(reference / "ultralytics" / "best.pt", trust=True)


def test_the_format_before_zip_files_opens_without_consent_unless_it_holds_a_module(tmp_path):
    model, path, shared = CifarResNet(20), tmp_path / "net.th", torch.arange(12.0).view(3, 4)
    views = {"turned": shared.T, "part": shared[1:, ::2], "half": nn.Parameter(shared.half())}
    torch.save(views, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(dict(read_inert(path)), views, atol=0, rtol=0)
    torch.save(lightning(model.state_dict()), path, _use_new_zipfile_serialization=False)
    assert_loads_as(model, path, noise(3), shortcut="centred")
    torch.save(model, path, _use_new_zipfile_serialization=False)
    with pytest.raises(ConsentError):
        load(path, noise(3))
