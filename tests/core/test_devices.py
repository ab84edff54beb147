"""Devices, their memory and their arithmetic, and the files that Windows cannot replace."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from itertools import product
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.errors import is_out_of_memory
from classguard.models.checkpoints.loading import read_checkpoint
from classguard.models.classifier import Classifier
from classguard.models.devices import full_precision
from classguard.runs.train import pipeline
from classguard.runs.train.settings import TrainSettings
from loaded import needs_torchscript

CUDA = torch.device("cuda")
LINEAR = toys.linear()
X, LABELS = DATA = toys.labelled(LINEAR, 24)
TRAINING = {"epochs": 1, "batch_size": 4, "precision": "float32", "force": True}
cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn


def test_every_job_runs_on_pretend_gpus():
    jobs = Path(__file__).with_name("on_pretend_gpus.py")
    options = "-n0", "-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"
    command = [sys.executable, "-m", "pytest", *options, jobs]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


class Cramped(nn.Module):
    """Its memory runs out for real, on more than `most` images that have a negative pixel."""

    def __init__(self, most: int):
        super().__init__()
        self.model, self.most = toys.linear(), most

    def forward(self, x):
        if x.shape[0] > self.most and bool(x.min() < 0):
            return x.new_empty([1 << 60])
        return self.model((x + 1) / 2)


def cramped(too_many):
    """The linear model, whose memory runs out for real whenever `too_many(images)`."""

    def limit(_, given):
        if too_many(*given):
            torch.empty(1 << 60)

    (model := toys.linear()).register_forward_pre_hook(limit)
    return model


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError(), True),
        (MemoryError(), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.02 GiB, other"), True),
        (RuntimeError("Invalid buffer size: 14.06 GiB"), True),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
        (InputError("'out of memory.png' cannot be read"), False),
    ],
)
def test_each_allocators_message_is_known(error, expected):
    assert is_out_of_memory(error) == expected


@needs_torchscript
@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1)])
def test_the_batch_is_halved_when_memory_runs_out_inside_torchscript(last):
    classifier = Classifier(torch.jit.script(nn.Sequential(Cramped(6), last)), X[:2])
    torch.testing.assert_close(classifier.logits(2 * X - 1), LINEAR(X))
    assert classifier.batch_size == 6


@pytest.mark.parametrize(
    "too_many", [lambda x: len(x) > 3, lambda x: len(x) > 1 and x.requires_grad]
)
def test_a_run_in_little_memory_finds_the_exact_distances(too_many):
    result = classguard.reject(cramped(too_many), X[:6], eps=0.1)
    exact = toys.boundary_distances(LINEAR, X[:6], "linf").min(1)
    assert result.distances() == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("too_many", [lambda x: True, lambda x: x.requires_grad])
@pytest.mark.parametrize("job", [classguard.reject, classguard.train])
def test_when_nothing_fits_memory_is_named_as_the_cause(job, too_many):
    with pytest.raises(InputError, match=r"^(Memory ran out|One image does not fit on cpu); free"):
        job(cramped(too_many), DATA, force=True)


def test_the_choice_of_a_reading_does_not_depend_on_memory(tmp_path):
    def check(most):
        torch.save(Cramped(most), path := tmp_path / "model.pt")
        return classguard.check(path, (X, LINEAR(X).argmax(1)), 0, trust=True)

    assert set(check(3).info.settings.mean) == {0.5}
    with pytest.raises(InputError, match="One image does not fit"):
        check(0)


def test_training_measures_its_accuracy_in_little_memory():
    def trained(model):
        return classguard.train(model, DATA, "standard", holdout=8, micro_batch=4, **TRAINING)

    measuring = cramped(lambda x: len(x) > 3 and not torch.is_grad_enabled())
    assert trained(measuring).history == trained(LINEAR).history


def switches():
    newer = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    return [each.fp32_precision for each in newer]


@pytest.fixture
def usual_switches():
    yield
    torch.backends.fp32_precision, cudnn.allow_tf32 = "none", True
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.fp32_precision = mkldnn.matmul.fp32_precision = "none"


def test_tf32_stays_off_until_the_last_thread_leaves(usual_switches):
    def first():
        with full_precision(CUDA):
            entered.set()
            overlapping.wait()

    torch.set_float32_matmul_precision("high")
    before, entered, overlapping = switches(), threading.Event(), threading.Event()
    (thread := threading.Thread(target=first)).start()
    entered.wait()
    with full_precision(CUDA):
        overlapping.set()
        thread.join()
        assert set(switches()) == {"ieee"}
    assert switches() == before
    assert (cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, "high")


@pytest.mark.parametrize(
    ("overall", "matmul", "allowed"),
    [*product(["none", "tf32", "ieee"], ["highest", "medium"], [True, False])],
)
def test_a_model_may_use_the_older_switches_whatever_its_caller_set(
    usual_switches, overall, matmul, allowed
):
    torch.backends.fp32_precision, cudnn.allow_tf32 = overall, allowed
    torch.set_float32_matmul_precision(matmul)
    before = switches()
    with full_precision(CUDA):
        with cudnn.flags(enabled=False):
            assert not torch.backends.cuda.matmul.allow_tf32
        assert set(switches()) == {"ieee"}
    assert switches() == before


def test_a_switch_that_inherited_still_does(usual_switches):
    Classifier(toys.linear(), X[:2]).logits(X)
    torch.backends.fp32_precision = "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def held_in(folder):
    """The files that this process has mapped or open, which Windows would refuse to replace."""
    process = psutil.Process()
    paths = (each.path for each in (*process.memory_maps(), *process.open_files()))
    return [path for path in paths if str(folder) in path and path.endswith(".safetensors")]


lists_mappings = pytest.mark.skipif(sys.platform == "darwin", reason="psutil cannot list them")


@lists_mappings
def test_weights_do_not_keep_their_file_mapped(tmp_path):
    save_file(LINEAR.state_dict(), path := tmp_path / "weights.safetensors")
    weights, _ = read_checkpoint(path, False)
    assert held_in(tmp_path) == []
    torch.testing.assert_close(weights, dict(LINEAR.state_dict()))


@lists_mappings
def test_a_resumed_training_holds_no_file_that_it_replaces(tmp_path, monkeypatch):
    def replace(scratch, target):
        held.append(held_in(tmp_path))
        return os.replace(scratch, target)  # noqa: PTH105

    given = {"model": "python:", "data": "python:", "recipe": "standard", "holdout": 0}
    path, held = tmp_path / "model.safetensors", []
    with closing(
        pipeline.train(TrainSettings.parse(TRAINING | given), path, False, LINEAR, DATA)
    ) as events:
        next(event for event in events if isinstance(event, pipeline.Stepped))
    monkeypatch.setattr(Path, "replace", replace)
    classguard.resume_training(path, LINEAR, DATA)
    assert len(held) >= 2  # the checkpoint and the model
    assert not any(held)
