"""Small models and data whose right answers are known in closed form."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from classguard.data.formats.decoding import read_image
from classguard.data.scaling import Scale

FOLDER = Path(__file__).parent
SHAPE = (3, 6, 8)
NAMES = ["ant", "bee", "cat", "dog"]


def linear(classes=4, seed=0):
    """Mid-grey lies on every boundary, so all classes occur."""
    layer = nn.Linear(int(np.prod(SHAPE)), classes)
    with torch.no_grad():
        layer.weight.normal_(generator=torch.Generator().manual_seed(seed))
        layer.bias.copy_(-0.5 * layer.weight.sum(1))
    return nn.Sequential(nn.Flatten(), layer)


def convolutional(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, momentum=1.0), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(8 * 4 * 6, 4), nn.BatchNorm1d(4, momentum=1.0)),
    )
    model(images(200))
    return model.eval()


def images(count=40, seed=1):
    """Far enough from 0 and 1 that the box does not bind."""
    return 0.35 + 0.3 * torch.rand(count, *SHAPE, generator=torch.Generator().manual_seed(seed))


def labelled(model, count=40):
    """Every fifth label disagrees with the model."""
    x = images(count)
    labels = model(x).argmax(1)
    labels[::5] = (labels[::5] + 1) % model(x).shape[1]
    return x, labels


def boundary_distances(model, x, norm):
    """Images × classes: the distance to the plane between the prediction and that class."""
    weight, logits = model[1].weight.detach().double(), model(x).detach().double()
    top = logits.argmax(1)
    slopes = (weight[top, None] - weight).norm(p=1 if norm == "linf" else 2, dim=2)
    return ((logits.amax(1, keepdim=True) - logits) / slopes).nan_to_num(torch.inf).numpy()


def save_npz(path, count=40):
    x, labels = labelled(linear(), count)
    np.savez(path, images=x.numpy(), labels=labels.numpy(), classes=NAMES)
    return path


def save_diffusion(diffusers, folder):
    unet = diffusers.UNet2DModel(
        block_out_channels=(8,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        mid_block_type=None,
        norm_num_groups=4,
        layers_per_block=1,
    )
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained(folder)


def decode(path, channels):
    with Path(path).open("rb") as file:
        return Scale().pixels(read_image(file, channels))
