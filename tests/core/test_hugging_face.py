"""A Hugging Face folder gives the logits of its own processor and model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from torch import nn

import classguard
from classguard import InputError
from classguard.data.fitting import fitted
from classguard.models.loading import load_networks
from classguard.models.settings import ModelSettings
from classguard.runs.setup.processor_check import check_processor
from loaded import noise


def square(side):
    return {"height": side, "width": side}


def edge(side):
    return {"shortest_edge": side}


VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
STAGES = {"hidden_sizes": [8, 8, 8, 8], "depths": [1, 1, 1, 1]}
CROP = {"crop_size": square(32)}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}

# The model and its configuration, then the processor and its settings.
FAMILIES = [
    ("ViT", VIT, "ViT", {"size": square(32), "crop_pct": 0.5}),
    ("ViT", VIT, "ViT", {"size": square(32), "do_rescale": False, "do_normalize": False}),
    ("ViT", VIT | {"num_channels": 1}, "ViT", {"size": square(32), "do_normalize": False}),
    ("DeiT", VIT, "DeiT", {"size": square(40), **CROP}),
    ("Beit", VIT, "Beit", {"size": square(32)}),
    ("Dinov2", VIT, "Bit", {"size": edge(40), **CROP}),
    ("ResNet", STAGES, "ConvNext", {"size": edge(32), **IMAGENET}),
    ("ConvNext", STAGES, "ConvNext", {"size": edge(384)}),
    ("Swin", {"embed_dim": 8, "depths": [1], "num_heads": [2]}, "ViT", {"size": square(32)}),
    ("MobileViT", {"hidden_sizes": [8, 8, 8]}, "MobileViT", {"size": edge(40), **CROP}),
    ("MobileNetV2", {"depth_multiplier": 0.1}, "MobileNetV2", {"size": edge(40), **CROP}),
    ("EfficientNet", EFFICIENT, "EfficientNet", {"size": square(64), **IMAGENET}),
    (
        "EfficientNet",
        EFFICIENT,
        "EfficientNet",
        {"size": square(64), "rescale_offset": True, "rescale_factor": 1 / 127.5},
    ),
    ("PoolFormer", STAGES, "PoolFormer", {"size": square(32), "crop_pct": 0.8, **CROP}),
    ("Levit", {"image_size": 32, "depths": [1, 1, 1]}, "Levit", {"size": edge(35), **CROP}),
    ("Segformer", STAGES | {"num_attention_heads": [1] * 4}, "Segformer", {"size": square(32)}),
]


def save(folder, family="ViT", config=VIT, kind="ViT", recipe=None):
    torch.manual_seed(0)
    config = getattr(hf, f"{family}Config")(num_labels=3, **config)
    model = getattr(hf, f"{family}ForImageClassification")(config).eval()
    for layer in model.modules():  # the library's own start makes the logits all but constant
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        elif isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
    processor = getattr(hf, f"{kind}ImageProcessor")(**recipe or {"size": square(32)})
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return model, processor


def opened(folder):
    (network,) = load_networks(ModelSettings(model=folder))
    return network


def picture(width, height):
    patches = np.random.default_rng(1).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(("family", "config", "kind", "recipe"), FAMILIES)
@torch.no_grad()
def test_each_family_is_fed_as_its_processor_feeds_it(
    tmp_path, capfd, family, config, kind, recipe
):
    model, processor = save(tmp_path, family, config, kind, recipe)
    capfd.readouterr()
    check_processor(network := opened(tmp_path))
    assert capfd.readouterr().err == ""
    photo = picture(166, 80).convert("L" if "num_channels" in config else "RGB")
    ours = torch.from_numpy(fitted(np.atleast_3d(photo), network.frame))[None]
    theirs = processor(photo, return_tensors="pt").pixel_values.float()
    step = float(theirs.max() - theirs.min()) / 255
    given = nn.Sequential(*network.preprocessing())(ours)
    torch.testing.assert_close(given, theirs, atol=3 * step, rtol=0)
    expected = model(theirs).logits
    tolerance = 0.02 * float(expected.abs().max())
    torch.testing.assert_close(network.module()(ours).logits, expected, atol=tolerance, rtol=0)


def test_a_processor_that_does_not_resize_leaves_images_as_they_are(tmp_path):
    save(tmp_path, recipe={"do_resize": False})
    check_processor(network := opened(tmp_path))
    assert (network.frame.size, network.frame.fit) == ((32, 32), None)


@pytest.mark.parametrize(
    ("kind", "recipe"),
    [
        ("ViT", {"size": edge(32)}),  # its output has the picture's shape
        ("Bit", {"size": edge(40) | {"longest_edge": 44}, **CROP}),
    ],
)
def test_a_processor_that_cannot_be_reproduced_is_refused(tmp_path, kind, recipe):
    save(tmp_path, kind=kind, recipe=recipe)
    with pytest.raises(InputError, match="a way of its own"):
        check_processor(opened(tmp_path))


def test_the_comparison_sees_channel_order_and_cropping(tmp_path):
    save(tmp_path, kind="Bit", recipe={"size": edge(256), "crop_size": square(224)})
    check_processor(network := opened(tmp_path))
    frames = replace(network.frame, fit="squash"), replace(network.frame, resize=(240, 240))
    for wrong in [{"channel_order": "bgr"}, *({"frame": frame} for frame in frames)]:
        with pytest.raises(InputError, match="a way of its own"):
            check_processor(replace(network, **wrong))


@pytest.mark.parametrize(("kind", "read"), [("multi_label_classification", True), (None, None)])
def test_the_kind_of_problem_says_whether_a_model_is_multi_label(tmp_path, kind, read):
    save(tmp_path, config=VIT | {"problem_type": kind})
    assert opened(tmp_path).multi_label is read


def test_an_adapter_is_refused_by_name(tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    with pytest.raises(InputError, match=r"LoRA.*merge_and_unload"):
        opened(tmp_path)


def test_a_quantised_model_is_refused_by_name(tmp_path):
    config = {"model_type": "vit", "quantization_config": {"load_in_8bit": True}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="quantised"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("family", "resample"), [("resnet", "BICUBIC"), ("vit", "BILINEAR"), ("vit", "NEAREST")]
)
def test_a_hugging_face_folder_brings_its_preprocessing_and_names(tmp_path, family, resample):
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
