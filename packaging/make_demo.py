"""Make whichever of the demo's files are missing, from the four official Fashion-MNIST files.

Users' runs and guards name the demo's models by their weights, so a released one is never remade.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np

import classguard
from classguard.data.sources.official import official_files
from classguard_resources import DEMO

CLASSES = (
    *("t-shirt/top", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)
NEW = {"model": None, "arch": "small-cnn", "mean": 0, "std": 1, "class_names": CLASSES}
MODELS: dict[str, dict[str, Any]] = {
    "standard": NEW | {"recipe": "standard"},
    "robust": NEW | {"recipe": "pgd", "eps": "32/255"},
    "gaussian": NEW | {"recipe": "gaussian", "sigma": 0.25},
    "bounds": NEW | {"recipe": "bounds", "eps": "16/255"},
    "denoiser": {"model": "demo:standard", "recipe": "denoiser", "sigma": 0.25, "epochs": 2},
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    if not (data := DEMO / "fashion-mnist.npz").exists() and (test := official_files(folder)):
        images = np.stack([test.pixels(index, 1)[..., 0] for index in range(len(test))])
        np.savez_compressed(data, images=images, labels=test.all_labels(), classes=CLASSES)
    for name, settings in MODELS.items():
        if not (out := DEMO / f"{name}.safetensors").exists():
            training = folder / "train-images-idx3-ubyte.gz"
            trained = classguard.train(data=training, out=out, augment="none", **settings)
            click.echo(f"{name}: {trained.history[-1]}")


if __name__ == "__main__":
    main()
