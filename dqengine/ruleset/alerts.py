"""A ruleset's `alerts`."""

from typing import Annotated, Literal

from dqengine.checks.options import OneOrMany, Options, Text
from dqengine.runtime.models import BeforeValidator, Field

Event = Annotated[
    Literal["PASS", "WARN", "FAIL", "ERROR", "DEGRADED"], BeforeValidator(lambda given: str(given).upper())
]


class Alert(Options):
    to: str = Field(repr=False)
    on: Annotated[list[Event], OneOrMany()] = ["FAIL", "ERROR", "DEGRADED"]
    headers: dict[str, Text] = Field(default={}, repr=False)

    @property
    def scheme(self) -> str:
        """The part of the address before ://, which is safe to show. It is empty if there is none."""
        scheme, separator, _ = self.to.partition("://")
        return scheme.lower() if separator and scheme.isalnum() else ""
