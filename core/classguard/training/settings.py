"""What to train for, and on which schedule."""

from typing import Annotated, Literal

from pydantic import Field

from classguard.bounds.settings import Method
from classguard.epsilons import NormName
from classguard.options import AnyCase, Epsilon, Options

Recipe = Literal["standard", "fgsm", "pgd", "gaussian", "bounds", "denoiser", "stability"]
ScheduleName = Literal["fine-tune", "short", "cifar10", "imagenet"]
Augmentation = Literal["none", "shift", "shift-flip", "crop-flip"]

DENOISING = ("denoiser", "stability")
NOISY = ("gaussian", *DENOISING)
USED_BY: dict[str, tuple[str, ...]] = {
    "eps": ("standard", "fgsm", "pgd", "bounds"),
    "norm": ("standard", "fgsm", "pgd"),
    "adversary": ("fgsm", "pgd"),
    "attack_steps": ("pgd",),
    "method": ("bounds",),
    "sigma": NOISY,
    "denoiser": DENOISING,
    "denoiser_size": DENOISING,
}
"""The recipes to which each of these settings applies."""


class RecipeSettings(Options):
    recipe: Annotated[Recipe, AnyCase] = Field(
        "pgd",
        description="Train on clean, attacked or noisy images, or on convex bounds; or train a "
        "denoiser for the pixels' squared error, or for the stability of the model's predictions.",
    )
    eps: Epsilon | None = Field(
        None, description="The size to withstand. [default: 8/255; in ℓ2, 0.5; for bounds, 2/255]"
    )
    norm: Annotated[NormName | None, AnyCase] = Field(
        None, description="The norm of `eps`. [default: linf]"
    )
    adversary: Annotated[Literal["random", "worst"] | None, AnyCase] = Field(
        None,
        description="random draws a wrong class, and a size up to ε, for each image; worst uses "
        "all of ε toward any wrong class. [default: random for pgd, worst for fgsm]",
    )
    attack_steps: int | None = Field(
        None, gt=0, le=1000, description="PGD's number of steps. [default: 10]"
    )
    method: Annotated[Method | None, AnyCase] = Field(
        None, description="The convex bound to train on. [default: interval]"
    )
    sigma: Epsilon | None = Field(
        None, description="The noise's standard deviation. [default: 0.25]"
    )
    denoiser_size: Annotated[Literal["small", "full"] | None, AnyCase] = Field(
        None, description="A new DnCNN has 6 layers of 32 channels, or 17 of 64. [default: small]"
    )


class ScheduleSettings(Options):
    """Whatever is left out is the schedule's."""

    schedule: Annotated[ScheduleName | None, AnyCase] = Field(
        None,
        description="Sets the epochs, batch, rate and augmentation. cifar10 and imagenet are the "
        "paper's. [default: fine-tune, or short for new weights]",
    )
    epochs: int | None = Field(None, gt=0, le=100_000, description="Passes over the images.")
    batch_size: int | None = Field(
        None, gt=0, description="Images per update of the weights, over all processes."
    )
    micro_batch: int | None = Field(
        None, gt=0, description="The most images in one pass. [default: what fits in memory]"
    )
    rate: Epsilon | None = Field(None, description="The highest learning rate.")
    optimiser: Annotated[Literal["sgd", "adam"] | None, AnyCase] = Field(
        None, description="[default: adam for bounds and denoisers, else sgd]"
    )
    augment: Annotated[Augmentation | None, AnyCase] = Field(
        None,
        description="Shift each image by up to an eighth, or cut a random part of it out; and "
        "mirror half of them.",
    )
