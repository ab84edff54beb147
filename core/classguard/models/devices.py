"""Choosing a device, its arithmetic, and a batch that fits its memory."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import psutil
import torch
from torch import Tensor

from classguard.errors import NoMemoryError, is_out_of_memory
from classguard.models import tf32
from classguard.models.device_choice import choose_device

CPU_BATCH_BYTES = 224 << 20  # larger batches are no faster, and make results and Stop slower
BYTES_PER_THREAD = 32 << 20  # with few threads, a larger one only overflows the cache
LARGEST_BATCH = {"cpu": 128, "mps": 512, "cuda": 1024}


def pick_device(name: str) -> torch.device:
    return choose_device(name).device


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """True float32: no TF32, which cuDNN uses by default, and no autocast from the caller."""
    with (
        tf32.OFF_OUTSIDE_CUDNN,
        tf32.OFF_IN_CUDNN if device.type == "cuda" else nullcontext(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Draws on the CPU and on `device` follow `seed`, and the caller's random state is kept."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":  # torch.cuda.manual_seed reaches only the current GPU
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield


def halved(tried: int, error: Exception, device: torch.device) -> int:
    """The next batch size to try. `error` is raised again unless it is that memory ran out."""
    if not is_out_of_memory(error):
        raise error
    if tried <= 1:
        message = (
            f"One image does not fit on {device}; free some memory, or choose another `device`."
        )
        raise NoMemoryError(message) from error
    return tried // 2


def in_batches(
    function: Callable[..., Sequence[Tensor]], size: int, *tensors: Tensor
) -> tuple[list[Tensor], int]:
    """The joined results, and the batch size, which is halved until it fits in memory."""
    while True:
        try:
            batches = zip(*(tensor.split(size) for tensor in tensors), strict=True)
            parts = zip(*(function(*batch) for batch in batches), strict=True)
            return [torch.cat(each) if len(each) > 1 else each[0] for each in parts], size
        except Exception as error:
            size = halved(min(size, len(tensors[0])), error, tensors[0].device)


def usual_batch(wanted: int, device: torch.device, full: int | None = None) -> int:
    """At most `wanted`, and on a CPU one of a few sizes: 1 to 8, 12, 16, 24, 32 and so on.

    oneDNN compiles its kernels for each new size, and keeps them for only a few dozen. A `full`
    batch stays whole, since its size recurs anyway.
    """
    spare = wanted.bit_length() - 2 if wanted > 8 and device.type == "cpu" else 0
    return wanted if wanted == full else wanted >> spare << spare


def fitting_batch(per_image: int, device: torch.device) -> int:
    """A batch size for images that each take so many bytes."""
    kind, budget = device.type, free_memory(device) // 4
    if kind == "cpu":
        cached = max(BYTES_PER_THREAD * max(2, torch.get_num_threads()), 8 * per_image)
        budget = min(budget, max(min(cached, CPU_BATCH_BYTES), 4 * per_image))
    return usual_batch(max(1, min(LARGEST_BATCH[kind], budget // per_image)), device)


def bytes_per_image(run_gradient: Callable[[Tensor], object], probe: Tensor) -> int:
    """From the activations that one gradient keeps. It is huge if even `probe` does not fit."""
    kept: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        weight = (tensor if tensor._base is None else tensor._base).is_leaf
        if tensor.requires_grad and not weight:
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor.detach()

    try:
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            run_gradient(probe)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return sys.maxsize
    return (sum(kept.values()) + 12 * probe.nbytes) // len(probe)  # 12: the search's state


def steps_unwatched(device: torch.device) -> int:
    """How many steps to queue before reading a result, which makes the host wait for a GPU."""
    return 1 if device.type == "cpu" else 4


def emulates_bfloat16(device: torch.device) -> bool:
    """Whether oneDNN has no kernels for it, on this CPU or under ONEDNN_MAX_CPU_ISA.

    PyTorch then falls back on plain loops, which are many times slower than float32.
    """
    if device.type != "cpu":
        return False
    return not (
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def memory_in_use(device: str) -> dict[str, int]:
    """Bytes, by kind of memory. It does not wake a device that this process has not used."""
    used = {"RAM": psutil.Process().memory_info().rss}
    if device.startswith("cuda") and torch.cuda.is_initialized():
        used["GPU"] = sum(map(torch.cuda.memory_reserved, range(torch.cuda.device_count())))
    return used
