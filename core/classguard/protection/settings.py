"""What to protect, within which sizes, and by which search."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from classguard.options import AnyCase, Numbers, Options
from classguard.sizes import NormName


def _one_or_many(typed: object) -> object:
    if typed is None:
        return None
    values = typed.tolist() if hasattr(typed, "tolist") else typed
    return values if isinstance(values, Iterable) and not isinstance(values, str) else [values]


class ProtectionSettings(Options):
    protect: Annotated[tuple[int | str, ...] | None, BeforeValidator(_one_or_many)] = Field(
        None, description="The protected classes, by name or index, separated by commas."
    )
    eps: Numbers | None = Field(
        None,
        description="The protection sizes, with pixels in [0, 1]. "
        "[default: 2/255 to 32/255 in linf, 40/255 to 640/255 in l2, doubling]",
    )
    norm: Annotated[NormName, AnyCase] = Field("linf", description="The norm of ε.")
    search: Annotated[Literal["nearest", "published"], AnyCase] = Field(
        "nearest",
        description="One pass for the nearest witness, or the paper's 30 PGD steps at each ε.",
    )
    cost: bool | None = Field(
        None, description="Also measure the paper's cost and risk. [default: only for reject]"
    )
