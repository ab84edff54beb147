"""The table of conditions. A condition turns an image into what the model is shown.

The choices of ``attack``, the form, the names of rows, the work of a run and its time estimate
all follow from this table. Functions are given by name, so that reading it does not import torch.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class Condition:
    title: str  # in the form, and in the names of rows
    function: str | None  # "module:name" in this package, from an AttackBatch to Steps of images
    steps: int | None = None  # None leaves their number to the user
    gradients: int = 1  # per step, for the time estimate
    starts_from: str | None = None  # another condition, whose row stands before each of its own
    knows_rejector: bool = False  # it hides protected images from a guard at `attack_against`


CONDITIONS = {
    "none": Condition("None", None),
    "fgsm": Condition("FGSM", "pgd:fgsm_attack", steps=1),
    "pgd": Condition("PGD", "pgd:pgd_attack"),
    "adaptive": Condition(
        "Adaptive", "adaptive:adaptive_attack", gradients=5, starts_from="pgd", knows_rejector=True
    ),
}

if TYPE_CHECKING:
    ConditionName = str
else:
    ConditionName = Literal[*CONDITIONS]


def knows_rejector(name: str | None) -> bool:
    """Of a name as it was typed, which may be blank or unknown."""
    return name in CONDITIONS and CONDITIONS[name].knows_rejector
