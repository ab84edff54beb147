"""Every example in the docs, run as written, on small stand-ins for the files that it names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import classguard
import toys
from classguard.imagenet import class_aliases

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLASSES = ["airplane", "cat", "dog"]

# Stand-ins for what installs, needs a display or a cluster, or would take days.
SHELL = f"""
set -e
python3() {{ test -f "{ROOT}/$1"; }}
python() {{ python3 "$@"; }}
xvfb-run() {{ "${{@:3}}"; }}
source() {{ :; }}; pip() {{ :; }}; sudo() {{ :; }}
.ci/run() {{ :; }}; scontrol() {{ echo localhost; }}
classguard-gui() {{ :; }}
srun() {{ SLURM_NODEID=0 "$@"; }}
classguard() {{
  case $1 in
    demo) command classguard "$@" --limit 20 ;;
    *) command classguard "$@" ;;
  esac
}}
torchrun() {{
  while [ "$1" != -m ]; do shift; done
  if [ "$3" = train ]; then "${{@:2}}" --epochs 1 --size 32 --attack-steps 1; else "${{@:2}}"; fi
}}
export -f torchrun
"""


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def pictures(count):
    """The brightest colour is the class. Two in three are airplanes, as a 1% promise needs."""
    labels = np.array([0, 1, 0, 0, 2, 0] * (count // 6))
    images = np.random.default_rng(0).integers(60, size=(len(labels), 32, 32, 3), dtype=np.uint8)
    images[range(len(labels)), ..., labels] += 190
    return images, labels


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    diffusers = pytest.importorskip("diffusers")
    folder = tmp_path_factory.mktemp("docs")
    settings = {
        "arch": "small-cnn",
        "mean": 0,
        "std": 1,
        "epochs": 4,
        "batch_size": 12,
        "rate": 0.03,
    }
    model = classguard.train(None, pictures(120), "standard", **settings).model
    for name in ("resnet56.th", "resnet20_pgd.safetensors", "net.pt", "net.th"):
        torch.save(model.state_dict(), folder / name)
    torch.onnx.export(model, (torch.rand(2, 3, 32, 32),), folder / "small.onnx")
    shutil.copy(folder / "small.onnx", folder / "resnet_2b.onnx")
    (folder / "net.py").write_text(
        "import torch\nfrom classguard.models.small_cnn import small_cnn\ndef build():\n"
        "    (net := small_cnn(3, 3, (32, 32))).load_state_dict(torch.load('net.th'))\n"
        "    return net"
    )
    (folder / "model.toml").write_text('model = "net.pt"\ndata = "test.npz"\nprotect = "airplane"')
    imagenet = [names[1] for names in class_aliases()[:3]]
    trees = dict.fromkeys(("photos", "new-images"), CLASSES)
    for tree, names in (
        trees | dict.fromkeys(("imagenet/train", "imagenet/val"), imagenet)
    ).items():
        for at, (image, label) in enumerate(zip(*pictures(6), strict=True)):
            (place := folder / tree / names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(place / f"{at}.png")
    toys.save_diffusion(diffusers, folder / "google/ddpm-cifar10-32")
    return folder, model


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_of(page, stand_ins, tmp_path, monkeypatch):
    (folder, model), blocks = stand_ins, examples(page)
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "here"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    images, labels = pictures(600 if any("calibrate" in code for _, code in blocks) else 6)
    np.savez("test.npz", images=images, labels=labels, classes=CLASSES)
    names = {
        "model": model,
        "images": torch.tensor(images).permute(0, 3, 1, 2) / 255,
        "labels": labels,
    }
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for name in re.findall(r"--out (\S+)", code):  # each example stands alone
            Path(name).unlink(missing_ok=True)
        done = subprocess.run(["bash", "-c", SHELL + code], capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "THIRD_PARTY.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
