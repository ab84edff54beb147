"""Turning off PyTorch's shortened float32 arithmetic, whose switches all threads share.

PyTorch has an older and a newer set of switches. Reading an older one, as `cudnn.flags` does,
fails unless the newer ones agree with it, so both sets are changed together.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

_backends: Any = torch.backends


class _Shared:
    """A change that the first thread to enter makes, and the last to leave undoes."""

    def __init__(self, change: Callable[[ExitStack], None]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock, ExitStack() as undo:
            if not self._users:
                self._change(undo)
                self._undo = undo.pop_all()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


def _outside_cudnn(undo: ExitStack) -> None:
    mkldnn = _backends.mkldnn
    _set_ieee(undo, _backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")


def _in_cudnn(undo: ExitStack) -> None:
    cudnn = _backends.cudnn
    _set_ieee(undo, cudnn.conv, cudnn.rnn, cudnn)
    try:
        allowed = cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the newer switches, which are now off
        allowed = True
    undo.callback(setattr, cudnn, "allow_tf32", allowed)
    cudnn.allow_tf32 = False


def _set_ieee(undo: ExitStack, *switches: Any) -> None:
    """A switch comes before the one that it inherits from."""
    for switch in switches:
        undo.callback(_restore, switch, switch.fp32_precision)
        switch.fp32_precision = "ieee"


def _restore(switch: Any, precision: str) -> None:
    """A switch that can inherit its old value goes back to inheriting."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


OFF_OUTSIDE_CUDNN, OFF_IN_CUDNN = _Shared(_outside_cudnn), _Shared(_in_cudnn)
