"""Which attacks to put in front of the protection."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from classguard.options import AnyCase, Numbers, Options
from classguard.sizes import NORM_SYMBOLS, NormName, format_size

AttackName = Literal["none", "fgsm", "pgd"]
Goal = Literal["untargeted", "random", "hide"]


class AttackSettings(Options):
    attack: Annotated[AttackName | None, AnyCase] = Field(
        None, description="Add attacked rows beside the clean one. [default: pgd with --attack-eps]"
    )
    attack_norm: Annotated[NormName | None, AnyCase] = Field(
        None, description="The attacker's norm. [default: --norm]"
    )
    attack_eps: Numbers | None = Field(
        None, description="The attacker's sizes, one row each. [default: as for --eps]"
    )
    attack_goal: Annotated[Goal, AnyCase] = Field(
        "untargeted",
        description="Any wrong class, one wrong class drawn at random, or hiding the images of "
        "the protected classes.",
    )
    attack_steps: int = Field(50, gt=0, le=10_000, description="PGD's number of steps.")


class Attack(BaseModel, frozen=True):
    """One row of the table. The clean row is the attack "none", of size 0."""

    name: AttackName = "none"
    norm: NormName = "linf"
    eps: float = 0.0
    goal: Goal = "untargeted"
    steps: int = 0

    def __str__(self) -> str:
        if self.name == "none":
            return "clean"
        return f"{self.name.upper()} {NORM_SYMBOLS[self.norm]} {format_size(self.eps)}"
