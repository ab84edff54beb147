"""What a user asks of the protection."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from classguard.errors import InputError
from classguard.options import AnyCase, Epsilon, Options, Percent
from classguard.protection.rules import RuleName, rule_class


class Goal(Options):
    """One of `miss`, `review`, `eps` and `level`."""

    miss: Percent | None = Field(
        None, description="Miss at most this share of the protected images, such as 1%."
    )
    review: Percent | None = Field(
        None, description="Or: send at most this share of all images to review."
    )
    eps: Epsilon | None = Field(None, description="Or: take this ε, with no promise.")
    level: Epsilon | None = Field(None, description="Or: take this level of a rule that has no ε.")
    confidence: Percent = Field(0.95, ge=0.5, lt=1, description="How sure the promise must be.")
    prevalence: Percent | None = Field(
        None,
        description="The protected classes' share of the images in production. [default: as in "
        "the data]",
    )
    rule: Annotated[RuleName | None, AnyCase] = Field(
        None,
        description="Hold back what has a witness, what is not certified, or what has a high "
        "protected probability. [default: the run's own]",
    )
    sigma: Epsilon | None = Field(
        None, description="Which smoothed classifier, for the strict rule."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(each is not None for each in (self.miss, self.review, self.eps, self.level)) != 1:
            raise InputError("Give one goal: `miss='1%'`, `review='5%'` or `eps='4/255'`.")
        if {self.miss, self.review} & {0, 1}:
            raise InputError("A promise needs a share above 0% and below 100%.")
        has_eps = self.rule is None or rule_class(self.rule).needs != "logits"
        if self.eps and not has_eps:
            raise InputError(f"The {self.rule} rule has no ε; give `miss`, `review` or `level`.")
        if self.level and has_eps:
            raise InputError("The level of this rule is an ε; give it as `eps`.")
        return self

    @property
    def fixed(self) -> float | None:
        """The ε or other level that was chosen by hand."""
        return self.eps or self.level


class Limits(Options):
    """Pass marks for continuous integration."""

    min_recall: Percent | None = Field(
        None,
        description="Exit with status 1 unless some listed ε gives this recall, under every "
        "attack.",
    )
    max_rejection: Percent | None = Field(
        None, description="The same for the rejection rate on clean images. One ε must meet both."
    )
