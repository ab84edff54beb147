"""The settings of randomized smoothing: the noise, the samples and the confidence."""

from typing import Annotated, Literal

from pydantic import Field

from classguard.options import AnyCase, Numbers, Options, Source

Form = Literal["one-class", "two-class", "soft", "predict"]

USUAL_RADII = (0.5, 1, 2, 3)  # times σ
MOST_SIGMAS = 16
LARGEST_SIGMA = 5


class DenoiserSettings(Options):
    denoiser: Source | None = Field(
        None,
        description="Denoise each noisy copy first: DnCNN weights, file.py:function, a "
        "diffusion model as hf:NAME or a folder, or demo:denoiser.",
    )
    denoiser_range: Annotated[Literal["unit", "signed"], AnyCase] = Field(
        "unit", description="Whether the denoiser works on pixels in [0, 1] or in [−1, 1]."
    )


class SmoothingSettings(Options):
    sigma: Numbers | None = Field(
        None, description="The noise's standard deviation, with pixels in [0, 1]; or several."
    )
    radius: Numbers | None = Field(
        None, description="The ℓ2 radii to decide. [default: σ/2, σ, 2σ and 3σ]"
    )
    samples: int = Field(100_000, gt=0, le=10**9, description="The most noisy copies per image.")
    selection: int = Field(
        100, gt=0, le=10**6, description="Further copies, on which the class is chosen first."
    )
    alpha: float = Field(
        0.001, ge=1e-12, lt=0.5, description="The chance that one certificate may be wrong."
    )
    fixed: bool | None = Field(
        None, description="Spend all the samples on every image, as the published procedure does."
    )
    certificate: Annotated[Form | None, AnyCase] = Field(
        None,
        description="The radius's formula, or predict for a class with no radius. "
        "[default: one-class, or two-class with `protect`]",
    )
