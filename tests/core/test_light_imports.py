"""Commands start quickly, since they import no large library that they do not need."""

import subprocess
import sys

import pytest

import classguard
import toys

HEAVY = {"torch", "scipy.stats", "scipy.optimize", "pyarrow", "onnx", "transformers", "PySide6"}
DRAWING = {"matplotlib", "jinja2", "typst"}
PROGRAM = """
import atexit, sys
from classguard.cli.launch import main
atexit.register(lambda: print(*sys.modules))
main()
"""
SOFTMAX = """
from torch import nn
def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 4), nn.Softmax(1))
"""


def words_printed(command, folder):
    arguments = [sys.executable, "-c", PROGRAM, *command.split()]
    done = subprocess.run(
        arguments, cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made, model = tmp_path_factory.mktemp("light"), toys.linear()
    rows = {"attack_eps": 0.01, "attack_steps": 1, "views": True, "shift": "dark:1"}
    classguard.protect(model, toys.labelled(model, 80), 0, out=made / "run.cgrun", **rows)
    return made


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("show run.cgrun", HEAVY | DRAWING),
        ("export run.cgrun --metrics m.csv --samples s.csv", HEAVY | DRAWING),
        ("calibrate run.cgrun --miss 60% --out guard.json", HEAVY | DRAWING),
        ("report run.cgrun --out report.html", HEAVY),
    ],
)
def test_reading_a_run_imports_no_large_library(folder, command, unwanted):
    imported = words_printed(command, folder)
    assert "classguard.runs.store.runfile" in imported
    assert imported & unwanted == set()


def test_a_model_of_probabilities_is_checked_without_importing_the_compiler(tmp_path):
    """Its softmax is found by watching operators, for which PyTorch would import torch._dynamo."""
    (tmp_path / "net.py").write_text(SOFTMAX)
    toys.save_npz(tmp_path / "data.npz")
    printed = words_printed("check --model net.py:build --data data.npz", tmp_path)
    assert {"probabilities.", "classguard.models.watching"} <= printed
    assert printed & {"torch._dynamo", "sympy", "torchvision", "scipy.stats"} == set()
