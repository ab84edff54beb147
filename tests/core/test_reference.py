"""Published models and files, against published figures and against other libraries."""

import numpy as np
import pytest
import torch
from PIL import Image

import classguard
from classguard.data.fitting import fitted
from classguard.frames import Frame
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up
from toys import decode

STANDARD, ROBUST = "resnet56-4bfd9763.th", "resnet20_pgd.safetensors"


def predictions(reference, model):
    values = {"model": reference / "models" / model, "data": reference / "cifar10/test.npz"}
    setup = set_up(SetupSettings.parse(values))
    samples = [setup.reader.read(index) for index in range(10_000)]
    images = torch.tensor(
        np.array([each.pixels for each in samples]), device=setup.classifier.device
    )
    labels = np.array([each.label for each in samples])
    return setup.classifier.logits(images).argmax(1).cpu().numpy(), labels


def test_resnet56_with_no_further_settings_gives_the_published_counts(reference):
    predicted, labels = predictions(reference, STANDARD)
    named, airplane = predicted == 0, labels == 0
    counts = (named & airplane).sum(), (named & ~airplane).sum(), (~named & airplane).sum()
    assert counts == (934, 58, 66)
    assert (predicted == labels).sum() == 9339


@pytest.mark.parametrize(
    ("model", "right"),
    [("resnet20_pgd_as_published.pth.tar", 8403), ("resnet20_noise.safetensors", 7628)],
)
def test_the_other_shortcut_and_normalisation_are_recognised(reference, model, right):
    predicted, labels = predictions(reference, model)
    assert (predicted == labels).sum() == right


@pytest.mark.parametrize(
    ("model", "reading"),
    [
        (STANDARD, {"shortcut": "centred", "mean": ".485,.456,.406", "std": ".229,.224,.225"}),
        (ROBUST, {"shortcut": "trailing", "mean": 0, "std": 1}),
    ],
)
def test_hidden_airplanes_are_rejected_at_the_attacks_own_size(reference, model, reading):
    """The reading is given, since images of one class cannot tell it."""
    with np.load(reference / "cifar10/test.npz") as file:
        airplanes = file["images"][file["labels"] == 0][-16:]
    epsilons = [level / 255 for level in (2, 4, 8, 16)]
    data = airplanes, [0] * len(airplanes)
    path = reference / "models" / model
    result = classguard.protect(path, data, 0, eps=epsilons, attack="pgd", **reading)
    rows = [result.metrics(eps, attack) for attack, eps in enumerate(epsilons, 1)]
    assert sum(row.known_witnesses for row in rows) > 20
    assert sum(row.search_failures for row in rows) == 0


@pytest.mark.parametrize(
    ("model", "accuracy", "tolerance"),
    [
        ("models/resnet20-12fca82f.th", 0.9173, 0.001),
        ("models/wk_cifar_small_8px.pth", 0.276, 0.001),  # of the net rebuilt in plain PyTorch
        # An ONNX file states no normalisation, and the check may choose a close one.
        ("vnncomp2021/cifar10_resnet/nets/resnet_2b.onnx", 0.6925, 0.01),
        # These two have no published figure, so theirs are onnxruntime's.
        ("vnncomp2021/oval21/nets/cifar_base_kw.onnx", 0.5853, 0.01),
        ("vnncomp2021/oval21/nets/cifar_wide_kw.onnx", 0.6162, 0.01),
    ],
)
def test_other_published_classifiers_open_and_run(reference, model, accuracy, tolerance):
    predicted, labels = predictions(reference, reference / model)
    assert (predicted == labels).mean() == pytest.approx(accuracy, abs=tolerance)
    data = reference / "cifar10/test.npz"
    limit = 30 if "resnet20" in model else 300
    result = classguard.protect(reference / model, data, "airplane", limit=limit)
    assert np.array_equal(result.predictions(), predicted[result.index])
    # Wong and Kolter's training switches off every ReLU around some images: no gradient is left.
    assert result.metrics("32/255").inconclusive <= (30 if "wk_" in model else 0)
    assert ((result.distances() > 0) & (result.distances() <= 32 / 255)).any()


def test_a_network_on_flat_mnist_takes_images(reference):
    model = reference / "vnncomp2021/mnistfc/nets/mnist-net_256x2.onnx"
    one = np.zeros((1, 28, 28), np.uint8)
    one[:, 5:23, 13:16] = 255
    result = classguard.reject(model, one, mean=0, std=1)
    assert result.predictions().tolist() == [1]
    assert np.isfinite(result.distances()).all()


def test_a_denoiser_is_not_taken_for_a_classifier(reference):
    with pytest.raises(classguard.InputError, match="no classifier"):
        classguard.check(reference / "models/dncnn_color_sigma60to70.pt", "demo:fashion-mnist")


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        ({"shortcut": "centred"}, "`shortcut='trailing'`"),
        ({"mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}, "`mean='0.0'` `std='1.0'`"),
        ({"shortcut": "centred", "mean": 0.5, "std": 0.5}, "`shortcut='trailing'` `mean='0.0'`"),
    ],
)
def test_the_wrong_shortcut_or_normalisation_is_caught(reference, wrong, remedy):
    with pytest.raises(classguard.InputError, match=remedy):
        classguard.protect(
            reference / "models" / ROBUST, reference / "cifar10/test.npz", 0, **wrong
        )


@pytest.mark.parametrize(("preset", "protected"), [("imagenet-100", 10), ("imagenet-a", 20)])
def test_presets_give_timms_own_predictions(reference, preset, protected):
    import timm

    folder, name = reference / "imagenet", "resnet50.a1_in1k"
    try:
        model = timm.create_model(name, pretrained=True).eval()
    except OSError:
        pytest.skip("the model cannot be downloaded")
    listed = {"imagenet-100": "imagenet100_wnids.txt", "imagenet-a": "imagenet_a_wnids.txt"}[preset]
    every = [line.split("\t")[1] for line in (folder / "classes.tsv").read_text().splitlines()[1:]]
    subset = sorted(every.index(wnid) for wnid in (folder / listed).read_text().split())
    result = classguard.protect(f"timm:{name}", folder / "images", preset=preset, limit=3, eps=1e-4)
    assert (list(result.info.subset), list(result.info.protected)) == (subset, subset[:protected])
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for index, label in zip(result.index, result.labels, strict=True):
        (file,) = (folder / "images" / every[label]).iterdir()
        logits = model(transform(Image.open(file).convert("RGB"))[None])[0, subset].detach().numpy()
        assert result.pictures(index).clean.logits[subset] == pytest.approx(logits, abs=1e-4)


def pixels(path, channels=3):
    return fitted(decode(str(path), channels), Frame(channels))


@pytest.mark.parametrize("kind", ["Landscape", "Portrait"])
def test_every_exif_orientation_comes_out_upright(reference, kind):
    upright = pixels(reference / f"formats/exif/{kind}_1.jpg")
    # The files differ in a printed digit and in JPEG noise, far less than any mirror image does.
    mirrored = min(np.abs(np.flip(upright, axes) - upright).mean() for axes in (1, 2, (1, 2)))
    for path in (reference / "formats/exif").glob(f"{kind}_*"):
        assert np.abs(pixels(path) - upright).mean() < mirrored / 10, path


def test_every_png_has_the_pixels_that_an_independent_decoder_finds(reference):
    import png

    paths = sorted((reference / "formats/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        reader = png.Reader(bytes=path.read_bytes())
        width, height, rows, info = reader.read()
        values = np.array(list(rows)).reshape(height, width, -1)
        if reader.colormap:
            expected = np.array(info["palette"])[values[..., 0], :3] / 255
        else:
            expected = values[..., : 1 if info["greyscale"] else 3] / (2 ** info["bitdepth"] - 1)
        assert np.abs(pixels(path) - expected.transpose(2, 0, 1)).max() < 1 / 255, path
        assert pixels(path, 1).shape == (1, height, width)


def test_tiff_bmp_webp_and_cmyk_files(reference):
    folder = reference / "formats/pillow"
    little, big = (
        pixels(folder / name, 1) for name in ("16bit.cropped.tif", "16bit.MM.cropped.tif")
    )
    assert np.array_equal(little, big)
    assert little[0, 0, 0] == pytest.approx(480 / 65535)  # as Pillow's own tests give it
    assert np.abs(pixels(folder / "hopper.webp") - pixels(folder / "hopper.bmp")).mean() < 0.03
    red = pixels(folder / "pil_sample_cmyk.jpg")[:, 0, 0]  # no cyan, full magenta and yellow
    assert red == pytest.approx([1, 0, 0], abs=0.2)
