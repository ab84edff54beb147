"""The attacks to evaluate the protection under, and their threat model."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from classguard.attacks.conditions import CONDITIONS, Condition, ConditionName
from classguard.epsilons import NORM_SYMBOLS, NormName, format_distance
from classguard.options import AnyCase, Epsilon, Numbers, Options

AttackGoal = Literal["untargeted", "random", "hide"]


class AttackSettings(Options):
    attack: Annotated[ConditionName | None, AnyCase] = Field(
        None, description="Add attacked rows beside the clean one. [default: pgd with `attack_eps`]"
    )
    attack_norm: Annotated[NormName | None, AnyCase] = Field(
        None, description="The attacker's norm. [default: `norm`]"
    )
    attack_eps: Numbers | None = Field(
        None,
        description="The attacker's sizes, one row each. [default: as for `eps`; for the "
        "adaptive attack, half, once and twice `attack_against`]",
    )
    attack_goal: Annotated[AttackGoal, AnyCase] = Field(
        "untargeted",
        description="Any wrong class, one wrong class drawn at random, or hiding the images of "
        "the protected classes.",
    )
    attack_against: Epsilon | None = Field(
        None,
        description="The protection ε that the adaptive attack knows, and tries to get past. "
        "[default: the middle of `eps`]",
    )
    attack_steps: int = Field(50, gt=0, le=10_000, description="PGD's number of steps.")


class Attack(BaseModel, frozen=True):
    """One row of the results: a condition with its threat model. The clean row is "none"."""

    name: ConditionName = "none"
    norm: NormName = "linf"
    eps: float = 0.0
    goal: AttackGoal = "untargeted"
    steps: int = 0
    listed: tuple[float, ...] = Field(default=(), repr=False)  # the run's ε, to set the digits

    def __str__(self) -> str:
        return f"{self.condition.title} {self.budget}" if self.condition.function else "clean"

    @property
    def condition(self) -> Condition:
        return CONDITIONS[self.name]

    @property
    def budget(self) -> str:
        return f"{NORM_SYMBOLS[self.norm]} {format_distance(self.eps, self.norm, self.listed)}"
