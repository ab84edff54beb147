"""Whether a model's scores come straight from a linear layer, and so are logits, however small."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves

from classguard.models.watching import OperatorWatch

WEIGHT_AT = {"addmm": 2, "mm": 1, "linear": 1, "convolution": 1}  # among the arguments
UNSQUASHED = {"add", "mean", "native_batch_norm", "cudnn_batch_norm", "clone", "unsafe_view"}


def ends_in_linear_layer(scores: Callable[[], Tensor]) -> bool:
    with _LinearResults() as watch:
        return id(scores()) in watch.results


class _LinearResults(OperatorWatch):
    """Probabilities too may pass through a matrix, which adds them up or takes one from 1.

    So a layer counts only if it has a negative weight, and several inputs for each output.
    """

    def __init__(self) -> None:
        super().__init__()
        self.results: dict[int, Tensor] = {}  # held, so that no id is reused

    def run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = func(*args, **kwargs)
        first = next(iter(tree_leaves(result)), None)
        if (name := func.__name__.partition(".")[0].strip("_")) in WEIGHT_AT:
            weight = args[WEIGHT_AT[name]]
            linear = weight.numel() > result.shape[1] and bool((weight < 0).any())
        else:
            carries = func.is_view or name in UNSQUASHED
            linear = carries and any(id(each) in self.results for each in args)
        if linear and isinstance(first, Tensor):
            self.results[id(first)] = first
        else:  # it may have been changed in place
            self.results.pop(id(first), None)
        return result
