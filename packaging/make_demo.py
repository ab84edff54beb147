"""Make the demo's data and models from the four official Fashion-MNIST files."""

import gzip
from pathlib import Path

import click
import numpy as np
import torch
from numpy.typing import NDArray

from classguard.models.card import ModelCard, save_with_card
from classguard.models.small_cnn import small_cnn
from classguard.training.loop import train
from classguard.training.objectives import adversarial, standard
from classguard_resources import DEMO

CLASSES = (
    *("t-shirt/top", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)
CARD = ModelCard(arch="small-cnn", classes=CLASSES, channels=1, size=(28, 28))
OBJECTIVES = {"standard": standard, "robust": adversarial(len(CLASSES), eps=32 / 255)}


def read_split(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def read(kind: str, header: int) -> NDArray[np.uint8]:
        content = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, *CARD.size), read("labels-idx1", 8)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--epochs", default=15, show_default=True)
def main(folder: Path, epochs: int) -> None:
    pixels, classes = read_split(folder, "t10k")
    np.savez_compressed(DEMO / "fashion-mnist.npz", images=pixels, labels=classes, classes=CLASSES)
    pixels, classes = read_split(folder, "train")
    images, labels = torch.tensor(pixels)[:, None] / 255, torch.tensor(classes).long()
    for name, objective in OBJECTIVES.items():
        torch.manual_seed(0)
        module = small_cnn(len(CLASSES), CARD.channels, CARD.size)
        for epoch, loss in enumerate(train(module, images, labels, objective, epochs), 1):
            click.echo(f"{name}: epoch {epoch} of {epochs}, loss {loss:.4f}")
        save_with_card(module, CARD, DEMO / f"{name}.safetensors")


if __name__ == "__main__":
    main()
