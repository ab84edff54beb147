"""Exported models give the logits of the model saved, and broken files say what is wrong."""

import re
import shutil
import warnings
import zipfile

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.errors import ConsentError, UnreadableError
from classguard.models.batching import fastest_batching, vectorised
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.exported import exported_network
from classguard.models.formats import model_format
from loaded import RAW, assert_loads_as, load, needs_torchscript, noise

STORED = toys.FOLDER / "stored"

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


class OneAtATime(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = toys.convolutional()

    def forward(self, x):
        return (10 * self.layers[4:](self.layers[:3](x).reshape(1, -1))).softmax(1)


SAVERS = {
    "onnx": lambda model, x, path: torch.onnx.export(model, (x,), path),
    "old onnx": lambda model, x, path: torch.onnx.export(model, (x,), path, dynamo=False),
    "export": lambda model, x, path: torch.export.save(torch.export.export(model, (x,)), path),
    "script": lambda model, x, path: torch.jit.trace(model, x).save(path),
    "frozen": lambda model, x, path: torch.jit.freeze(torch.jit.trace(model, x)).save(path),
    "pickle": lambda model, _, path: torch.save(model, path),
}


def saved(kind, model, x, folder):
    if kind in ("old onnx", "script", "frozen") and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    with warnings.catch_warnings(action="ignore"):
        SAVERS[kind](model.eval(), x, path := folder / "net.pt2")
    return path


@pytest.mark.parametrize(
    ("kind", "build", "batch"),
    [
        *((kind, toys.convolutional, 1) for kind in SAVERS),
        *((kind, OneAtATime, 1) for kind in ("onnx", "export", "script")),
        *((kind, toys.convolutional, 4) for kind in ("onnx", "export")),
    ],
)
def test_an_exported_model_gives_the_originals_distances(tmp_path, kind, build, batch):
    x = toys.images(10)
    path, trust = saved(kind, build(), x[:batch], tmp_path), "onnx" not in kind or None
    if trust:
        with pytest.raises(ConsentError, match="`trust=True`"):
            classguard.protect(path, x, 0, **RAW)
    result = classguard.protect(path, x, 0, trust=trust, **RAW)
    expected = classguard.protect(toys.convolutional(), x, 0)
    assert result.distances() == pytest.approx(expected.distances(), rel=0.05)
    assert result.info.settings.trust is None


@pytest.mark.parametrize("kind", ["onnx", "export", "script"])
def test_an_exported_model_has_the_originals_bounds(tmp_path, kind):
    model, x = nn.Sequential(*toys.convolutional(), nn.Softmax(1)), toys.images(3)
    radii = classguard.bound(saved(kind, model, x[:1], tmp_path), x, trust=True, **RAW).radii()
    assert radii == pytest.approx(classguard.bound(model[:-1], x).radii(), rel=1e-2)


def test_an_onnx_model_may_take_its_channels_last(tmp_path):
    class Keras(nn.Sequential):
        def forward(self, x):
            return super().forward(x.permute(0, 3, 1, 2))

    x = toys.images(3)
    path = saved("onnx", Keras(*toys.convolutional()), x[:1].permute(0, 2, 3, 1), tmp_path)
    network = assert_loads_as(toys.convolutional(), path, x).network
    torch.testing.assert_close(network.reference(x), toys.convolutional()(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["export", "script", "frozen"])
def test_a_graph_that_records_a_device_runs_on_another(tmp_path, kind):
    class Centred(nn.Module):
        def forward(self, x):
            mean = torch.tensor([0.5, 0.4, 0.3], device=x.device).view(3, 1, 1)
            scores = (x.float() - mean).mean((2, 3))
            # Frozen, this would be a second constant, and the meta device cannot compare two.
            return scores if kind == "frozen" else scores + torch.zeros(3, device=x.device)

    model, x = Centred(), toys.images(2)
    path = saved(kind, model, x, tmp_path)
    body = exported_network(path, model_format(path), trust=True).body()
    torch.testing.assert_close(body(x), model(x))
    moved = body.to("meta")(x.to("meta"))
    assert (moved.device.type, moved.shape) == ("meta", (2, 3))


def test_a_way_of_batching_is_judged_in_full_precision():
    seen = set()

    def forward(images):
        seen.add(torch.is_autocast_enabled("cpu"))
        return images.reshape(1, 144)

    with torch.autocast("cpu"):
        batching = fastest_batching(forward, toys.images(2), 1)
    assert seen == {False}
    assert torch.equal(batching(forward, toys.images(5)), toys.images(5).flatten(1))


def test_a_model_that_declares_one_image_is_never_left_to_mix_several():
    def forward(images):
        return images.flatten(1) - images.mean()

    x = toys.images(5)
    expected = torch.cat([forward(image) for image in x.split(1)])
    torch.testing.assert_close(fastest_batching(forward, x, 1)(forward, x), expected)


def test_torchscript_that_pytorch_no_longer_reads_is_told_how_to_convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(STORED / "torchscript.pt", tmp_path)
    with monkeypatch.context() as newest:
        newest.delattr(torch.jit, "load", raising=False)
        with pytest.raises(InputError, match=r"is TorchScript, which PyTorch .* no longer") as said:
            load(path, toys.images(2), trust=True, **RAW)
    if hasattr(torch.jit, "load"):
        (command,) = re.findall(r"torch\.onnx\.export\(.*\)", str(said.value))
        with warnings.catch_warnings(action="ignore"):
            exec(command.replace("224, 224", "6, 8"))
        assert_loads_as(toys.linear(), "model.onnx", toys.images(3))
        assert_loads_as(toys.linear(), path, toys.images(3), trust=True)


class TwoBranches(nn.Module):
    """The second has a gradient, and next to no say."""

    def __init__(self):
        super().__init__()
        self.main, self.side = toys.linear(), toys.linear(seed=3)

    def forward(self, x):
        return self.main(x) + 1e-3 * self.side(x)


@needs_torchscript
def test_a_float_branch_beside_int8_layers_gets_no_image_accepted(tmp_path):
    x = toys.images(12)
    with warnings.catch_warnings(action="ignore"):
        model = torch.ao.quantization.quantize_dynamic(TwoBranches(), {"main"})
    path = saved("script", model, x[:2], tmp_path)
    result = classguard.protect(path, x, 0, trust=True, eps="32/255", **RAW)
    unflagged = result.predictions() != 0
    assert unflagged.sum() > 6
    assert (result.info.gradients, result.info.erratic) == ("outputs", False)
    assert (result.distances()[unflagged] <= 32 / 255).all()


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
        (cut_short(lambda path: shutil.copy(STORED / "torchscript.pt", path)), "cut short"),
        (cut_short(lambda path: save_file(WEIGHTS, path)), "cut short"),
        (cut_short(lambda path: shutil.copy(STORED / "format-1.onnx", path)), "cut short"),
    ],
)
def test_a_file_that_is_no_whole_model_gets_its_own_message(tmp_path, write, says):
    with warnings.catch_warnings(action="ignore"):
        write(tmp_path / "net.pt")
    with pytest.raises(UnreadableError, match=says):
        load(tmp_path / "net.pt", noise(2))


def test_an_operator_that_vmap_must_loop_over_prints_nothing(capfd):
    def pooled(images):
        return torch.ops.aten.adaptive_avg_pool2d.default(images, [1, 1]).flatten(1)

    images = torch.rand(4, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    assert torch.allclose(vectorised(2, pooled, images), images.mean((2, 3)))
    assert not capfd.readouterr().err
