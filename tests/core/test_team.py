"""Two processes under torchrun, with gloo on loopback, against one."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import classguard
import toys

NET = f"""
import os, pathlib, signal, sqlite3, sys, time, torch
sys.path.append({str(toys.FOLDER)!r})
import toys

def build():
    first = torch.nn.Conv2d(3, 3, 3, padding=1, bias=False)
    model = torch.nn.Sequential(first, torch.nn.ReLU(), toys.linear())
    torch.nn.init.dirac_(model[0].weight)
    folder = pathlib.Path(__file__).parent
    def sabotage(*_):
        if (fuse := folder / "fuse").exists():
            time.sleep(0.03)
            if os.environ["RANK"] == "1" and any(map(is_under_way, folder.glob("two.*"))):
                fuse.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
    model[1].register_forward_hook(sabotage)
    return model

def is_under_way(path):
    if path.suffix == ".cgrun":
        return sqlite3.connect(path).execute("SELECT count(*) FROM images").fetchone()[0]
    return path.suffix == ".safetensors" and time.time() - path.stat().st_mtime > 0.5
"""


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    data = toys.save_npz(tmp_path / "data.npz", 101)
    return {"model": f"{tmp_path}/net.py:build", "data": data, "force": True, "device": "cpu"}


def torchrun(*words, **settings):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for name, value in settings.items():
        words += (f"--{name.replace('_', '-')}", *[value] * (value is not True))
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    return subprocess.run(
        [sys.executable, *launcher.split(), "-m", "classguard", *map(str, words)],
        capture_output=True,
        text=True,
        timeout=240,
        env=os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
    )


def test_two_train_as_one_also_when_one_is_killed(sources, tmp_path):
    settings = sources | {"epochs": 4, "batch_size": 15, "precision": "float32", "attack_steps": 2}
    one = classguard.train(**settings)
    (tmp_path / "fuse").touch()
    out = tmp_path / "two.safetensors"
    assert torchrun("train", out=out, **settings).returncode
    steps = len(load_file(tmp_path / "two.checkpoint.safetensors")["classguard/losses"])
    assert 0 < steps < len(one.losses)
    done = torchrun("resume", out)
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(load_file(out), load_file(one.path), atol=1e-5, rtol=1e-4)
    assert done.stdout.count(f"to {one.history[-1].robust:.1%}.") == 1


def test_two_make_the_table_of_one_also_when_one_is_killed(sources, tmp_path):
    settings = sources | {
        "protect": "ant",
        "eps": "0.003,0.01",
        "attack_eps": 0.02,
        "attack_steps": 3,
        "batch_size": 8,
    }
    one = classguard.protect(**settings)
    (tmp_path / "fuse").touch()
    out = tmp_path / "two.cgrun"
    assert torchrun("protect", out=out, **settings).returncode
    assert 0 < len(classguard.open_run(out).index) < 101
    done = torchrun("resume", out)
    assert done.returncode == 0, done.stderr
    two = classguard.open_run(out)
    assert two.index.tolist() == list(range(101))
    assert np.array_equal(two.records.prediction, one.records.prediction)
    assert 0 < one.metrics(0.003).rejection_rate < one.metrics(0.01).rejection_rate < 1
    assert two.table() == one.table()
    assert two.pictures(int(two.index[two.rejected(0.01)][-1])).witness is not None


def test_two_give_the_certificates_of_one(sources, tmp_path):
    settings = sources | {"sigma": 0.05, "samples": 300, "limit": 21}
    done = torchrun("certify", out=(out := tmp_path / "two.cgrun"), **settings)
    assert done.returncode == 0, done.stderr
    one, two = classguard.certify(**settings), classguard.open_run(out)
    assert np.isfinite(one.radii()).any()
    np.testing.assert_array_equal(two.radii(), one.radii())
