"""Watching a forward pass for operators that can make a model's output jump."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from classguard.models.watching import OperatorWatch

STEPS = {"round", "floor", "ceil", "trunc", "frac", "sign", "sgn", "copysign", "heaviside"}
STEPS |= {"floor_divide", "remainder", "fmod", "threshold", "hardshrink"}
STEPS |= {"max", "min", "topk", "sort"}  # whose indices may pick a branch
STEPS |= {"lift_fresh"}  # a tensor from NumPy or Python, where anything may have happened
SQUASHES = {"sigmoid", "tanh", "erf", "hardtanh", "hardsigmoid", "clamp", "softmax"}
SATURATED = 0.9  # the share of a squashing function's results at its two ends, in a step


class JumpWatch(OperatorWatch):
    """It errs toward `seen`."""

    seen = False

    def run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = func(*args, **kwargs)
        self.seen = self.seen or _may_jump(func, args, kwargs, result)
        return result


def _may_jump(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
    name = func.__name__.partition(".")[0].strip("_")
    foreign = func.namespace not in ("aten", "mkldnn")
    if foreign or name in STEPS or "quant" in name or kwargs.get("rounding_mode"):
        return True
    if name in SQUASHES:
        low, high = result.aminmax()
        return bool(((result == low) | (result == high)).float().mean() >= SATURATED)
    # Floats that become anything else: a comparison, an index, a cast or a Python number.
    first = tree_leaves(result)[0] if result is not None else None
    from_floats = any(isinstance(each, Tensor) and each.is_floating_point() for each in args)
    return from_floats and not (isinstance(first, Tensor) and first.dtype == torch.float32)
