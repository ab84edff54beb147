"""Which device is used, and why a GPU is not."""

import os
import platform
import sys
from dataclasses import dataclass, replace

import torch

from classguard.errors import InputError, blaming, counted, is_out_of_memory, summary
from classguard.models import nvidia

KINDS = "cpu", "cuda", "mps"
DRIVERS = "https://www.nvidia.com/drivers"
OTHER_BUILD = "choose another build at https://pytorch.org/get-started/locally"


@dataclass(frozen=True)
class UnusedGpu:
    name: str
    cause: str
    remedy: str
    build: nvidia.Build | None = None  # to install, after the remedy
    deliberate: bool = False  # whether someone may well have meant it to be unused

    def sentence(self, python: str = "python") -> str:
        """The default `python` keeps this machine's paths out of run files and reports."""
        remedy = self.remedy
        if self.build and getattr(sys, "frozen", False):
            remedy += f" build the app again with PyTorch for CUDA {self.build.cuda}."
        elif self.build:
            packages = " ".join(self.build.packages)
            remedy += f" close classguard and run: {python} -m pip install --force-reinstall "
            remedy += packages
        else:
            remedy += "."
        return f"The {self.name} is not used, because {self.cause}; {remedy.lstrip()}"


@dataclass(frozen=True)
class DeviceChoice:
    device: torch.device
    reason: str
    unused: UnusedGpu | None = None


def choose_device(name: str) -> DeviceChoice:
    """`auto` is the first CUDA GPU that works, else Apple MPS, else the CPU.

    Under torchrun, `cuda` is this process's own GPU, and no other device stands in for it.
    """
    kind, launched = name.partition(":")[0], "LOCAL_RANK" in os.environ
    if name == "auto" and not (launched and torch.cuda.is_available()):
        return _automatic()
    if name in ("auto", "cuda") and launched and (count := torch.cuda.device_count()):
        name, kind = f"cuda:{int(os.environ['LOCAL_RANK']) % count}", "cuda"
        torch.cuda.set_device(name)
    if kind not in KINDS:
        raise InputError(f"There is no device '{name}'; choose auto, cpu, cuda, cuda:N or mps.")
    with blaming(f"The device '{name}' cannot be used", "try `device='cpu'`"):
        if kind == "cuda" and not torch.cuda.is_available() and (unseen := _unseen_card()):
            raise InputError(unseen.sentence())
        try:
            return DeviceChoice(_tried(name), "it was asked for")
        except Exception as error:
            if kind == "cuda" and _lacks_kernels(error):
                raise InputError(_failing_card(name, error).sentence()) from error
            raise


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    return (
        f"{counted(torch.get_num_threads(), 'thread')}, {torch.backends.cpu.get_cpu_capability()}"
    )


def _automatic() -> DeviceChoice:
    unused = None
    if torch.cuda.is_available():
        for name in ("cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))):
            try:
                return DeviceChoice(_tried(name), "it is the first CUDA GPU that works", unused)
            except Exception as error:
                unused = unused or _failing_card(name, error)
    elif torch.backends.mps.is_available():
        try:
            return DeviceChoice(_tried("mps"), "there is an Apple GPU, and no CUDA one")
        except Exception as error:
            unused = UnusedGpu("Apple GPU", _failure(error), "update macOS and PyTorch")
    elif (sys.platform, platform.machine()) == ("darwin", "arm64"):
        cause = "PyTorch cannot reach it on this macOS"
        unused = UnusedGpu("Apple GPU", cause, "update macOS, and run outside any virtual machine")
    else:
        unused = _unseen_card()
    reason = "no GPU can be used" if unused else "no NVIDIA or Apple GPU was found"
    return DeviceChoice(torch.device("cpu"), reason, unused)


def _tried(name: str) -> torch.device:
    """A GPU that has no kernels still allocates memory, so it must compute something.

    Otherwise the model would be the first to fail, and be blamed.
    """
    ones = torch.ones(1, 2, 2, 2, device=name)
    if not ones.is_cpu:
        float(torch.conv2d(ones, ones).sum() + (ones @ ones).sum())  # cuDNN and cuBLAS
    return ones.device


def _lacks_kernels(error: Exception) -> bool:
    return "no kernel image" in str(error)


def _failure(error: Exception) -> str:
    return f"a simple sum fails on it ({summary(error)})"


def _failing_card(name: str, error: Exception) -> UnusedGpu:
    """For a GPU that PyTorch sees."""
    if is_out_of_memory(error):
        return UnusedGpu(f"GPU {name}", "its memory is full", "close what 'nvidia-smi' lists on it")
    if not (_lacks_kernels(error) and torch.version.cuda):
        remedy = "check it with 'nvidia-smi', and that LD_LIBRARY_PATH names no other CUDA"
        return UnusedGpu(f"GPU {name}", _failure(error), remedy)
    major, minor = torch.cuda.get_device_capability(name)
    driver = nvidia.LEAST_DRIVER.get(
        int(float(torch.version.cuda)), 0
    )  # at least, since it started
    driver = max([driver, *(each.driver for each in nvidia.cards())])
    card = nvidia.Card(torch.cuda.get_device_name(name), driver, major + minor / 10)
    cause = f"this build of PyTorch has no code for its compute capability, {major}.{minor}"
    return _needing_build(card, cause)


def _unseen_card() -> UnusedGpu | None:
    """For a machine on which PyTorch sees no GPU."""
    if not (cards := nvidia.cards()):
        remedy = f"install one from {DRIVERS} and restart, or give a container '--gpus all'"
        unused = UnusedGpu("NVIDIA GPU", "no driver answers", remedy, deliberate=True)
        return unused if nvidia.is_on_the_bus() else None
    card, cuda = max(cards, key=lambda each: each.capability or 0), torch.version.cuda
    if cuda is None:
        return _needing_build(card, "this build of PyTorch has no CUDA")
    if card.driver < (least := nvidia.LEAST_DRIVER.get(int(float(cuda)), 0)):
        cause = f"its driver is version {card.driver}, and this build of PyTorch needs {least}"
        unused = _needing_build(card, cause)
        same = unused.build and unused.build.driver == least
        return replace(unused, remedy=_update(least), build=None) if same else unused
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and _hides(visible, cards):
        unset = "unset CUDA_VISIBLE_DEVICES"
        unset = "Remove-Item Env:CUDA_VISIBLE_DEVICES" if sys.platform == "win32" else unset
        cause = f"CUDA_VISIBLE_DEVICES is '{visible}', which hides it"
        return UnusedGpu(card.name, cause, f"run '{unset}' to use it", deliberate=True)
    return UnusedGpu(card.name, "CUDA does not start", "restart the machine, or update the driver")


def _hides(visible: str, cards: tuple[nvidia.Card, ...]) -> bool:
    """CUDA reads the list up to the first entry that names no GPU."""
    first = visible.partition(",")[0].strip()
    return not (first.isdecimal() and int(first) < len(cards))


def _needing_build(card: nvidia.Card, cause: str) -> UnusedGpu:
    if build := nvidia.suitable_build(card):
        return UnusedGpu(card.name, cause, "", build)
    if build := nvidia.suitable_build(replace(card, driver=sys.maxsize)):
        return UnusedGpu(card.name, cause, f"{_update(build.driver)}, then", build)
    if card.capability is None:
        return UnusedGpu(card.name, cause, _update(min(nvidia.LEAST_DRIVER.values())))
    if 10 * card.capability < nvidia.BUILDS[-1].capabilities.start:
        return UnusedGpu(
            card.name, cause, "no current build supports so old a card", deliberate=True
        )
    return UnusedGpu(card.name, cause, OTHER_BUILD)


def _update(driver: int) -> str:
    return f"update the driver to {driver} or newer from {DRIVERS}"
