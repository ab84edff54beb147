"""Peak memory of whole commands, on Linux. Needs CLASSGUARD_REFERENCE_DATA."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import formats
from reference import ROOT


def peak(*words):
    command = [sys.executable, "-m", "classguard", *map(str, words)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        model, data = ROOT / "models/resnet56-4bfd9763.th", ROOT / "cifar10/test.npz"
        cifar = "--model", model, "--data", data, "--protect", "airplane", "--limit", 1000
        print("ResNet-56:", peak("protect", *cifar, "--out", "cifar.cgrun"), flush=True)
        files = "--model", "demo:standard", "--data", formats.pngs(20_000), "--protect", "coat"
        for count in (2000, 20_000):
            rest = "--search", "none", "--limit", count, "--out", f"{count}.cgrun"
            print(f"{count:,} files:", peak("protect", *files, *rest), flush=True)
        for report in map(Path, ("report.html", "report.pdf")):
            used = peak("report", "20000.cgrun", "--out", report)
            print(f"{report}: {used}; the file is {report.stat().st_size / 1e6:.1f} MB")
