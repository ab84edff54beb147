"""The published models and data that the benchmarks run on. They use a GPU if there is one."""

import math
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from classguard.models.devices import pick_device
from classguard.models.loading import load_networks
from classguard.models.readings import USUAL_NORMALISATIONS
from classguard.models.settings import ModelSettings
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up

ROOT = Path(os.environ["CLASSGUARD_REFERENCE_DATA"])
DEVICE = pick_device("auto")
GPU = DEVICE.type != "cpu"
MODELS = {
    "resnet20_pgd": ("resnet20_pgd.safetensors", "trailing", "no"),
    "resnet56": ("resnet56-4bfd9763.th", "centred", "ImageNet"),
}
NOISE_TRAINED = {"resnet20_noise": ("resnet20_noise.safetensors", "trailing", "no")}


def load(name):
    """A plain module, as a user would hand it to any tool."""
    file, shortcut, normalisation = (MODELS | NOISE_TRAINED)[name]
    networks = load_networks(ModelSettings(model=ROOT / "models" / file))
    (network,) = (each for each in networks if each.settled["shortcut"] == shortcut)
    return replace(network, normalisation=USUAL_NORMALISATIONS[normalisation]).module().eval()


def cifar10():
    with np.load(ROOT / "cifar10/test.npz") as file:
        images = torch.tensor(file["images"]).permute(0, 3, 1, 2).contiguous() / 255
        return images, torch.tensor(file["labels"]).long(), file["classes"].tolist()


def resnet18_and_photos(count):
    """A standard ImageNet model, and a seeded sample of photos with their labels.

    Once the photos run out they come again, each time shifted by another pixel.
    """
    setup = set_up(SetupSettings(model="timm:resnet18.a1_in1k", data=ROOT / "imagenet"))
    photos, labels = setup.read(setup.probes.order[::-1][:count].tolist())
    rounds = range(math.ceil(count / len(photos)))
    photos = torch.cat([photos.roll(shift, 3) for shift in rounds])
    return setup.network.module().eval(), photos[:count], labels.repeat(len(rounds))[:count]


def timed(function):
    began = time.perf_counter()
    result = function()
    if GPU:
        torch.accelerator.synchronize()
    return result, time.perf_counter() - began
