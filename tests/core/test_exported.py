"""Exported models give the logits of the model saved, and broken files say what is wrong."""

import warnings
import zipfile

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import classguard
import toys
from classguard.errors import ConsentError, UnreadableError
from classguard.models.cifar_resnet import CifarResNet
from loaded import RAW, assert_loads_as, load, noise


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
