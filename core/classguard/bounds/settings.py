"""Which convex bound to use."""

from typing import Annotated, Literal

from pydantic import Field

from classguard.options import AnyCase, Options

Method = Literal["interval", "dual", "crown"]

METHOD_NAMES: dict[Method, str] = {
    "interval": "interval bounds",
    "dual": "Wong–Kolter bounds",
    "crown": "CROWN",
}


class BoundSettings(Options):
    method: Annotated[Method | None, AnyCase] = Field(
        None, description="The convex bound, from the cheapest to the tightest. [for bound: crown]"
    )
