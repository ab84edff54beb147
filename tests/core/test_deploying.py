import json
import shutil
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper
from torchvision import models

import classguard
import toys
from classguard import Guard, InputError
from classguard.guard.onnx import export
from classguard_resources import DEMO

MODEL = toys.convolutional()
X, Y = toys.labelled(MODEL, 240)
FASHION = np.load(DEMO / "fashion-mnist.npz")["images"][:12]


def save_onnx(path, batch="N", **options):
    """As from Keras: an old operator set, channels last, and one sigmoid."""
    weight = np.random.default_rng(0).normal(size=(np.prod(toys.SHAPE), 1)).astype(np.float32)
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"], doc_string=__file__),
        helper.make_node("Gemm", ["flat", "weight", "bias"], ["logit"], alpha=30.0, beta=30.0),
        helper.make_node("Sigmoid", ["logit"], ["y"]),
    ]
    constants = {"weight": weight, "bias": -0.5 * weight.sum(0)}
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 6, 8, 3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, 1])],
        [numpy_helper.from_array(each, name) for name, each in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, path, **options)
    return path


def moved_away(guard, tmp_path, **loading):
    """The guard from a deployed folder that has moved, once the originals are gone."""
    guard.deploy(tmp_path / "first")
    shutil.rmtree(tmp_path / "old", ignore_errors=True)
    folder = (tmp_path / "first").rename(tmp_path / "second")
    assert str(tmp_path) not in (folder / "guard.json").read_text()
    return Guard.load(folder, **loading)


def test_a_folder_holds_an_onnx_model_with_its_weights_and_settings(tmp_path):
    (old := tmp_path / "old").mkdir()
    model = save_onnx(old / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    (old / "m.onnx.classguard.toml").write_text("mean = 0\nstd = 1\nclass_names = 'names.txt'")
    (old / "names.txt").write_text("well\nsick")
    result = classguard.protect(model, X, 1)
    result.calibrate(old / "g", eps=0.004)
    found = moved_away(Guard.load(old / "g"), tmp_path)(X)
    assert np.array_equal(found.prediction, result.predictions())
    files = {each.name for each in (tmp_path / "second/model").iterdir()}
    assert files == {"m.onnx", "w", "m.onnx.classguard.toml"}


def test_a_folder_holds_the_code_that_builds_the_model_and_runs_it_only_with_trust(tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "deployed_layers.py").write_text("from toys import convolutional")
    (old / "unrelated.py").write_text("SECRET = 1")
    (old / "net.py").write_text("from deployed_layers import *\nbuild = lambda: convolutional(1)")
    torch.save(MODEL.state_dict(), old / "w.pt")
    result = classguard.protect(f"{old}/net.py:build", X, 0, weights=old / "w.pt", search="none")
    result.calibrate(old / "g", review="30%")
    with pytest.raises(InputError, match="trust=True"):
        moved_away(Guard.load(old / "g"), tmp_path)
    del sys.modules["deployed_layers"]
    found = Guard.load(tmp_path / "second", trust=True)(X)
    assert np.array_equal(found.prediction, MODEL(X).argmax(1))
    assert not list(tmp_path.rglob("unrelated.py"))


def test_a_folder_keeps_a_denoiser_apart_from_a_model_of_the_same_name(tmp_path):
    for name in ("standard", "denoiser"):
        (tmp_path / "old" / name).mkdir(parents=True)
        shutil.copy(DEMO / f"{name}.safetensors", tmp_path / "old" / name / "m.safetensors")
    model, denoiser = (
        tmp_path / "old" / name / "m.safetensors" for name in ("standard", "denoiser")
    )
    settings = {"protect": "coat", "denoiser": denoiser, "samples": 30, "radius": 0.1}
    result = classguard.certify(model, FASHION[:2], 0.25, **settings)
    result.calibrate(tmp_path / "g", eps=0.1)
    guard = moved_away(Guard.load(tmp_path / "g"), tmp_path)
    assert guard.setup.denoiser.digest == result.info.denoiser_digest


def test_nothing_is_gathered_over_other_files_or_from_a_python_object(tmp_path):
    classguard.protect(MODEL, X, 0, search="none").calibrate(tmp_path / "g", review="30%")
    guard = Guard.load(tmp_path / "g", MODEL)
    with pytest.raises(InputError, match="not an empty folder"):
        guard.deploy(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="Python object"):
        guard.deploy(tmp_path / "out")
    with pytest.raises(InputError, match="no exported guard"):
        guard.deploy(save_onnx(tmp_path / "m.onnx"), overwrite=True)
    assert {each.name for each in tmp_path.iterdir()} == {"g", "m.onnx"}
    classguard.protect(MODEL, X[:4], 0).calibrate(tmp_path / "g", True, eps=0.01)
    with pytest.raises(InputError, match="Only a threshold or views guard"):
        Guard.load(tmp_path / "g", MODEL).deploy(tmp_path / "g.onnx")


def under_onnxruntime(path, images, size):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = json.loads(session.get_modelmeta().custom_metadata_map["statuses"])
    results = [session.run(None, {"images": each.numpy()}) for each in images.split(size)]
    review, status, prediction, *_ = map(np.concatenate, zip(*results, strict=True))
    return review, np.array(names)[status], prediction


@pytest.mark.parametrize("rule", ["views", "threshold"])
def test_the_onnx_file_decides_as_the_python_guard_and_fails_closed(tmp_path, rule):
    if rule == "views":
        model, settings, size = MODEL, {"protect": [0, 2], "threshold": 0.6, "views": True}, 7
    else:
        model, settings, size = save_onnx(tmp_path / "m.onnx", 1), {"protect": 1}, 1
    result = classguard.protect(model, X, search="none", mean=0.1, std=0.9, **settings)
    result.calibrate(tmp_path / "g", review="35%", rule=rule)
    guard = Guard.load(tmp_path / "g", model)
    done = guard.deploy(tmp_path / "g.onnx", X)
    assert (done.compared, done.ties) == (240, 0)
    assert "×3×6×8 float32, RGB, in [0, 1]" in done.expects
    images = torch.cat([toys.images(100, seed=5), X[:10] / 4, 0.6 + X[:10] / 2, X[:2]])
    images[-2, 0, 0, 0] = torch.nan
    wanted = guard(images)
    review, status, prediction = under_onnxruntime(done.path, images, size)
    assert status.tolist() == wanted.status.tolist()
    assert np.array_equal(review, wanted.review)
    assert np.array_equal(prediction, wanted.prediction)
    assert len(set(status)) == 5
    for wrong in (255 * X[:7], X[:7] - 0.5, X[:7] * torch.inf):
        assert set(under_onnxruntime(done.path, wrong, size)[1]) == {"inconclusive"}
    assert str(toys.FOLDER.parent).encode() not in done.path.read_bytes()


def test_the_caller_of_an_onnx_file_is_told_the_scale_of_the_runs_pixels(tmp_path):
    result = classguard.protect(MODEL, 4095 * X, 0, search="none", white=4095, window="40,400")
    result.calibrate(tmp_path / "g", review="30%")
    told = export.preprocessing(Guard.load(tmp_path / "g", MODEL))
    assert "read 4095 as white" in told
    assert "centre 40, width 400" in told


def test_a_folder_holds_neither_the_users_data_nor_the_paths_in_their_warnings(tmp_path):
    from transformers import ResNetConfig, ResNetForImageClassification, ViTImageProcessor

    config = ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
    ResNetForImageClassification(config).save_pretrained(old := tmp_path / "old")
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(old)
    (old / "patients").mkdir()
    for name in ("patients.csv", "patients.json", "patients/a.png"):
        (old / name).touch()
    about = {"search": "none", "force": True, "out": old / "patients.cgrun"}
    classguard.protect(old, X[:2], 0, **about).calibrate(
        tmp_path / "g", rule="threshold", level=0.1
    )
    content = json.loads((tmp_path / "g").read_text())
    content["info"]["notes"] = [f"Warning: {tmp_path}/scans/a.png cannot be read."]
    (tmp_path / "g").write_text(json.dumps(content))
    moved = moved_away(Guard.load(tmp_path / "g"), tmp_path)
    assert moved.info.warnings == ["Warning: a.png cannot be read."]
    assert not list((tmp_path / "second").rglob("patients*"))


def test_an_onnx_file_that_decides_otherwise_is_not_written(tmp_path, monkeypatch):
    model = save_onnx(tmp_path / "m.onnx")
    classguard.protect(model, X, 1, search="none", mean=0, std=1).calibrate(
        tmp_path / "g", review="30%"
    )
    guard, build = Guard.load(tmp_path / "g"), export._build

    def with_other_weights(guard):
        built = build(guard)
        (bias,) = (each for each in built.graph.initializer if each.name == "model/bias")
        bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 0.01, bias.name))
        return built

    monkeypatch.setattr(export, "_build", with_other_weights)
    with pytest.raises(InputError, match="otherwise than in Python"):
        guard.deploy(tmp_path / "g.onnx")
    assert not (tmp_path / "g.onnx").exists()


@pytest.mark.parametrize("source", ["timm:test_resnet", "torchvision:squeezenet1_1"])
def test_a_named_model_is_gathered_so_that_it_needs_no_download(tmp_path, monkeypatch, source):
    create, get = timm.create_model, models.get_model
    with monkeypatch.context() as downloads:
        built = create("test_resnet") if source.startswith("timm") else get("squeezenet1_1")
        downloads.setattr(timm, "create_model", lambda *_, **__: built)
        downloads.setattr(models, "get_model", lambda *_, **__: built)
        result = classguard.protect(source, X[:2], 0, search="none", size=32, force=True)
        result.calibrate(tmp_path / "g", rule="threshold", level=0.1)
        guard = Guard.load(tmp_path / "g")
    moved = moved_away(guard, tmp_path)
    assert moved.setup.settings.model == str(tmp_path / "second/model/model.safetensors")
    assert moved(X[:2]).log_odds == pytest.approx(result.records.odds[:, 0], abs=1e-5)
