"""The runs that show what a training has gained."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from classguard.models.settings import ModelSettings
from classguard.runs.settings import RunSettings
from classguard.runs.train.pipeline import Trained
from classguard.training.settings import NOISY

SEARCHED, PROVED, SAMPLES = 1000, 200, 2000  # small, so that both runs finish soon


def comparison(trained: Trained, original: Mapping[str, Any]) -> list[RunSettings]:
    """The `original` set-up, if it has a model, and then the same with what was trained.

    Both face the recipe's own threat model, on images that the training has not seen.
    """
    settings = trained.plan.settings
    if settings.recipe in NOISY:
        test: dict[str, Any] = {"sigma": settings.sigma, "samples": SAMPLES, "limit": PROVED}
    elif settings.recipe == "bounds":
        eps = settings.attack.eps
        test = {"method": "crown", "eps": [eps / 4, eps / 2, eps], "limit": PROVED}
    else:
        test = {"norm": settings.norm, "attack_eps": settings.eps, "limit": SEARCHED}
    data = str(original["data"])
    if settings.data in (data, str(Path(data).expanduser().absolute())):
        test["holdout"] = settings.holdout
    before = {**original, **test, "denoiser": None, "denoiser_range": None, "cost": False}
    if settings.denoises:
        after = before | {"denoiser": trained.path}
    else:
        after = before | dict.fromkeys(ModelSettings.model_fields) | {"model": trained.path}
        after["trust"] = original.get("trust")
    return [RunSettings.parse(each) for each in (before, after) if each.get("model")]
