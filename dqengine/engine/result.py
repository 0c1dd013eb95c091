"""What a run found. These models are also the format of result.json."""

import datetime as dt
import json
from collections.abc import Callable, Iterable
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PrivateAttr

from dqengine.errors import DQError, GateError

Status = Literal["PASS", "WARN", "FAIL", "ERROR"]
_SEVERITY: list[Status] = ["PASS", "WARN", "FAIL", "ERROR"]


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_SEVERITY.index, default="PASS")


class Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Sample(Model):
    row: int  # from 1, without the header
    values: dict[str, str | None]


class Hazard(Model):
    rows: int
    cure: str
    samples: list[Sample]


class RuleResult(Model):
    status: Status
    failed: int
    passed: int
    skipped: int
    dimension: str
    severity: str
    description: str
    failing_keys: int | None = None
    samples: list[Sample] = []
    hazards: dict[str, Hazard] = {}
    notes: list[str] = []


class TableResult(Model):
    status: Status
    rows: int
    rows_with_issues: int
    score: float | None
    dimensions: dict[str, float | None]
    rules: dict[str, RuleResult]
    failed_gates: list[str] = []
    replaced_fields: list[str] = []
    respelled: dict[str, int] = {}
    notes: list[str] = []

    _flagged: Callable[[], pa.Table] | None = PrivateAttr(None)

    def flagged(self) -> pa.Table:
        """The input and its flag columns. A file is read again for this, so it must not have changed."""
        if self._flagged is None:
            raise ValueError("only the result of a run has the rows; this one was read from JSON")
        return self._flagged()


class Result(Model):
    version: int = 1
    status: Status
    now: dt.datetime | None = None
    timezone: str | None = None
    tables: dict[str, TableResult] = {}
    sources: dict[str, list[dict[str, Any]]] = {}
    outputs: list[str] = []
    errors: list[str] = []
    notes: list[str] = []

    @classmethod
    def of_error(cls, error: DQError | str) -> "Result":
        return cls(status="ERROR", errors=str(error).splitlines())

    def to_json(self) -> str:
        """Pure ASCII, so that it survives any console and any default encoding."""
        return json.dumps(self.model_dump(mode="json"), indent=1) + "\n"

    def raise_for_status(self, fail_on: Literal["fail", "warn"] = "fail") -> None:
        """Raise GateError if the status is FAIL or ERROR or, with fail_on="warn", WARN."""
        if self.status != "PASS" and (self.status != "WARN" or fail_on == "warn"):
            gates = [f"{name}: {gate}" for name, table in self.tables.items() for gate in table.failed_gates]
            raise GateError("\n".join([f"data quality: {self.status}", *self.errors, *gates]))
