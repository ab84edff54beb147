"""Seeing each operator that a model runs, inside TorchScript too."""

import sys
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any, Self

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OperatorWatch(TorchDispatchMode):
    """A dispatch mode that does not import torch.compile's machinery, which takes over a second.

    PyTorch imports it in order to keep the mode's own code from being compiled. No model can be
    compiled unless it is imported already, so only then is that needed.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The result of one operator."""
        raise NotImplementedError

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return self.run(func, args, kwargs or {})

    def __enter__(self) -> Self:
        super().__enter__()  # type: ignore[no-untyped-call]
        if "torch._dynamo" in sys.modules:
            uncompiled = torch.compiler.disable(type(self).__torch_dispatch__)
            vars(self)["__torch_dispatch__"] = MethodType(uncompiled, self)
        return self

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False
