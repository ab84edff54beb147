"""What each recipe gains over its untreated baseline. Each command trains its own models.

`attacks` and `certificates` take the folder of the four official Fashion-MNIST files, train on
its training set, and measure on its test set. `fine-tune` needs CLASSGUARD_REFERENCE_DATA.
"""

import os
from pathlib import Path

import click
import numpy as np

import classguard

folder = click.argument("folder", type=click.Path(exists=True, path_type=Path))
PAPER_SIZES = "2/255,4/255,8/255,16/255,32/255"
SIZES = "1/255,2/255,4/255,8/255,16/255,32/255,64/255"


def trained(folder, recipe, model=None, **settings):
    data = folder / "train-images-idx3-ubyte.gz"
    settings |= {"augment": "none", "holdout": 0} | ({} if model else {"arch": "small-cnn"})
    return classguard.train(model, data, recipe, **settings)


def row(*cells):
    texts = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def rejections_at(result, recall, attack):
    """The least ε at which that row's recall is reached, and the share of clean images rejected."""
    for eps in np.geomspace(0.05 / 255, result.info.settings.epsilons[-1], 400).tolist():
        if (result.metrics(eps, attack).recall or 0) >= recall:
            return f"{result.metrics(eps).rejection_rate:.1%} at {255 * eps:.3g}/255"
    return "not reached"


@click.group(help=__doc__)
def main():
    pass


@main.command()
@folder
@click.option("--eps", default=0.1)
@click.option("--epochs", default=8)
@click.option("--limit", default=2000, help="Test images.")
def attacks(folder, eps, epochs, limit):
    """Standard, FGSM and PGD training against clean, FGSM and PGD inputs; then the review load."""
    worst = {"eps": eps, "adversary": "worst"}
    recipes = {"standard": {}, "fgsm": worst, "pgd": worst}
    models = {name: trained(folder, name, epochs=epochs, **own) for name, own in recipes.items()}
    row("Training", "Clean", "FGSM", "PGD-50")
    for name, model in models.items():
        runs = [
            classguard.protect(
                model.path,
                folder,
                "coat",
                eps=PAPER_SIZES,
                limit=limit,
                attack=each,
                attack_eps=eps,
            )
            for each in ("fgsm", "pgd")
        ]
        right = [(each.predictions(at) == each.labels).mean() for each in runs for at in (0, 1)]
        row(name, right[0], right[1], right[3])
    row("Training", "95% recall, clean", "Hidden at 4/255", "Hidden at 8/255")
    for name in ("standard", "pgd"):
        hiding = {"attack_eps": "4/255,8/255", "attack_goal": "hide"}
        result = classguard.protect(models[name].path, folder, "coat", eps=SIZES, **hiding)
        row(name, *(rejections_at(result, 0.95, attack) for attack in range(3)))


@main.command()
@folder
@click.option("--epochs", default=8)
@click.option("--limit", default=300, help="Test images.")
@click.option("--sigma", default=0.5)
def certificates(folder, epochs, limit, sigma):
    """Certified accuracy by smoothing, and verified accuracy by CROWN."""
    standard = trained(folder, "standard", epochs=epochs)
    noise = {"sigma": sigma, "epochs": 1}
    gaussian = trained(folder, "gaussian", sigma=sigma, epochs=epochs)
    mse = trained(folder, "denoiser", standard.path, **noise)
    stable = trained(folder, "stability", standard.path, denoiser=mse.path, **noise)
    radii = [0, sigma / 2, sigma, 2 * sigma]
    row("Smoothing", *map(str, radii))
    for name, model, denoiser in (
        ("standard", standard, None),
        ("gaussian", gaussian, None),
        ("denoiser", standard, mse.path),
        ("stability", standard, stable.path),
    ):
        result = classguard.certify(
            model.path,
            folder,
            sigma,
            radius=radii[1:],
            samples=1000,
            limit=limit,
            denoiser=denoiser,
        )
        row(name, *map(result.certified_accuracy, radii))
    epsilons = ["4/255", "8/255", "16/255"]
    row("CROWN", "Clean", *epsilons)
    bounded = trained(folder, "bounds", eps=epsilons[-1], epochs=epochs)
    for name, model in (("standard", standard), ("bounds", bounded)):
        result = classguard.bound(model.path, folder, epsilons, limit=limit)
        row(
            name,
            (result.predictions() == result.labels).mean(),
            *map(result.certified_accuracy, epsilons),
        )


@main.command()
@click.option("--limit", default=1000, help="Test images.")
def fine_tune(limit):
    """The default PGD fine-tuning of a published ResNet-20, on 10,000 CIFAR-10 images."""
    root = Path(os.environ["CLASSGUARD_REFERENCE_DATA"])
    original, test = root / "models/resnet20-12fca82f.th", root / "cifar10/test.npz"
    tuned = classguard.train(original, root / "cifar10/train_first_10000.npz")
    print(tuned.plan, f"It took {tuned.seconds:.0f} s.", tuned.history, flush=True)
    for model in (original, tuned.path):
        settings = {"attack_eps": "2/255,8/255", "attack_steps": 20, "limit": limit}
        result = classguard.protect(model, test, "airplane", eps=PAPER_SIZES, **settings)
        row("Top-1", *((result.predictions(at) == result.labels).mean() for at in range(3)))
        print(result, flush=True)


if __name__ == "__main__":
    main()
