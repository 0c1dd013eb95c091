"""What a run found. These models are also the format of result.json."""

import datetime as dt
import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from dqengine.checks.anomaly import Anomaly, Message
from dqengine.checks.figures import Group
from dqengine.errors import DQError, FileError, GateError
from dqengine.io.locations import Location
from dqengine.redaction import redacted
from dqengine.runtime import models
from dqengine.runtime.models import Field
from dqengine.table.arrays import Array, Mask

if TYPE_CHECKING:
    from dqengine.engine.listing import Listing

Part = Literal["flagged", "clean", "quarantine"]
Status = Literal["PASS", "WARN", "FAIL", "ERROR"]
_SEVERITY: list[Status] = ["PASS", "WARN", "FAIL", "ERROR"]


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_SEVERITY.index, default="PASS")


class Model(models.Model):
    def to_json(self) -> str:
        """Pure ASCII, so that it survives any console and any default encoding."""
        return json.dumps(self.model_dump(mode="json"), indent=1) + "\n"


def _is_empty(value: object) -> bool:
    """A later field is left out of the JSON when it is empty, so that a stored result reads back the same."""
    return not value


class Sample(Model):
    row: int  # in the whole table; from 1, without the header
    values: dict[str, str | None]
    key: dict[str, str | None] = Field(default={}, exclude_if=_is_empty)
    file: str | None = Field(default=None, exclude_if=_is_empty)  # if the source is a glob
    file_row: int | None = Field(default=None, exclude_if=_is_empty)

    @property
    def place(self) -> str:
        return f"{self.file} row {self.file_row}" if self.file else f"row {self.row}"


class Issues(Model):
    """How the issues compare with those of the last run. An issue is one row that fails one rule."""

    new: int
    open: int
    fixed: int
    since: str | None = None  # that run's id; None on the first run, when every issue is new

    def __str__(self) -> str:
        return f"{self.new:,} new, {self.open:,} still open, {self.fixed:,} fixed"


class Count(Model):
    value: str | None
    rows: int


class Hazard(Model):
    rows: int
    cure: str
    samples: list[Sample]


class RuleResult(Model):
    status: Status | Literal["SKIPPED"]
    failed: int
    passed: int
    skipped: int
    dimension: str
    severity: str
    description: str
    tolerated: int | None = Field(default=None, exclude_if=lambda given: given is None)  # None if only the score counts
    failing_keys: int | None = None
    lacking: int = Field(default=0, exclude_if=_is_empty)  # with `matches`, the rows that only the other table has
    samples: list[Sample] = []
    commonest: list[Count] = []
    hazards: dict[str, Hazard] = {}
    notes: list[str] = []
    owner: str | None = Field(default=None, exclude_if=_is_empty)
    issues: Issues | None = Field(default=None, exclude_if=_is_empty)

    # While the partitions are added up: the rows that count against its tolerance, and the values that failed.
    _against: int = 0
    _failing_values: Counter[str | None] = Counter()  # this default is shared, so it is replaced and never changed
    _is_new: Mask | None = None  # for each failing row, until the workbook is written


class GroupResult(Model):
    group: str | None
    status: Status | Literal["SKIPPED"]
    detail: Message
    value: float | None = None


class Remembered(NamedTuple):
    """A gate's figures that later runs need, and that DQ_History.qvd cannot hold."""

    figures: dict[Group, float]
    runs_used: list[str]  # the earlier runs whose figures it still needs


class GateResult(Model):
    status: Status | Literal["SKIPPED"]
    severity: str
    description: str
    detail: Message
    value: float | None = None
    groups: list[GroupResult] = Field(default=[], exclude_if=_is_empty)  # those that failed come first
    findings: list[Anomaly] = Field(default=[], exclude_if=_is_empty)  # those of `watch`
    owner: str | None = Field(default=None, exclude_if=_is_empty)

    _remembered: Remembered | None = None


class Segment(Model):
    value: str | None
    rows: int
    rows_with_issues: int
    score: float


class Previous(Model):
    """What the last run that checked a table found."""

    run_id: str
    now: dt.datetime | None
    status: Status
    rows: int
    rows_with_issues: int
    score: float | None
    statuses: dict[str, str] = {}  # of each rule and gate
    failed: dict[str, int] = {}  # the failing rows of each rule that was run


class TableResult(Model):
    status: Status
    rows: int = 0
    rows_with_issues: int = 0
    score: float | None = None
    min_score: float | None = Field(default=None, exclude_if=lambda given: given is None)
    previous: Previous | None = Field(default=None, exclude_if=lambda given: given is None)
    dimensions: dict[str, float | None] = {}
    rules: dict[str, RuleResult] = {}
    gates: dict[str, GateResult] = {}
    failed_gates: list[Message] = []
    layer: str | None = None
    degraded: Message | None = None  # why the fallback was used
    superseded: int | None = None
    segments: list[Segment] = []
    replaced_fields: list[str] = []
    respelled: dict[str, int] = {}
    notes: list[str] = []
    key: list[str] = Field(default=[], exclude_if=_is_empty)
    owner: str | None = Field(default=None, exclude_if=_is_empty)
    issues: Issues | None = Field(default=None, exclude_if=_is_empty)

    _rows: Callable[[Part], pa.Table] | None = None
    # These two are dropped when the run ends.
    _fingerprints: dict[str, list[Array]] | None = None
    _listing: "Listing | None" = None

    def flagged(self) -> pa.Table:
        """The input and its flag columns. A file is read again for this, so it must not have changed."""
        return self._part("flagged")

    def clean(self) -> pa.Table:
        """The rows of `flagged` that are not quarantined."""
        return self._part("clean")

    def quarantine(self) -> pa.Table:
        """The rows of `flagged` that have an issue or are superseded, with their reasons and their source rows."""
        return self._part("quarantine")

    def drop_records(self) -> None:
        """Let go of what only the store of issues and the workbook needed."""
        self._fingerprints = self._listing = None
        for rule in self.rules.values():
            rule._is_new = None

    def _part(self, part: Part) -> pa.Table:
        if self._rows is None:
            raise ValueError("there are no rows: the table had an error, or this result was read from JSON")
        return self._rows(part)


def overall_score(tables: Collection[TableResult]) -> float | None:
    rows = sum(table.rows for table in tables)
    return (rows - sum(table.rows_with_issues for table in tables)) / rows if rows else None


class LayerResult(Model):
    status: Status | Literal["SKIPPED"]
    score: float | None
    tables: list[str]


class Error(Model):
    code: int  # as Qlik's ScriptError
    message: Message
    table: str | None = None
    place: str | None = Field(default=None, exclude_if=lambda given: given is None)  # the full path of the file


class Delivery(Model):
    alert: str  # its position and service; never its address
    sent: bool
    problem: str | None = None


class Result(Model):
    version: int = 1
    status: Status
    score: float | None = None
    run_id: str = Field(default_factory=lambda: os.urandom(6).hex())
    ruleset: str | None = Field(default=None, exclude_if=lambda given: given is None)  # the full path of its file
    now: dt.datetime | None = None
    timezone: str | None = None
    partial: str | None = None  # which rows were checked, if not all
    trial: list[str] = []  # the tables whose own source was replaced for this run
    degraded: dict[str, Message] = {}
    layers: dict[str, LayerResult] = {}
    tables: dict[str, TableResult] = {}
    skipped: list[str] = []
    unchecked: list[str] = Field(default=[], exclude_if=_is_empty)  # the tables that an error left unchecked
    sources: dict[str, list[dict[str, Any]]] = {}
    origins: dict[str, dict[str, str]] = {}
    gates: dict[str, GateResult] = {}  # those on the run as a whole, such as the audit
    audit: dict[str, Any] | None = None  # as `dqengine audit --json` prints it
    outputs: list[str] = []
    certified: list[str] = []
    workbook: str | None = Field(default=None, exclude_if=_is_empty)  # where the issues were written
    # The outputs of earlier runs that this one did not replace, and when each was written.
    standing: dict[str, dt.datetime] = Field(default={}, exclude_if=_is_empty)
    alerts: list[Delivery] = []
    errors: list[Error] = []
    notes: list[str] = []
    seconds: float | None = None
    peak_bytes: int | None = None

    _error_status: int = 0
    _columns: Mapping[str, list[str]] = {}  # those that were named, and found

    def add_errors(self, error: DQError, table: str | None = None) -> None:
        known = {known.message for known in self.errors}
        path = error.path if isinstance(error, FileError) else None
        place = redacted(str(path.absolute())) if isinstance(path, Location) else None
        new = (problem for problem in error.problems if problem not in known)
        self.errors += [Error(code=error.code(p), message=p, table=table, place=place) for p in new]
        self.status, self._error_status = "ERROR", max(self._error_status, error.exit_status)

    def exit_status(self, fail_on: Literal["fail", "warn"] = "fail") -> int:
        """What the command line exits with."""
        if self.status == "ERROR":
            return self._error_status or FileError.exit_status
        return GateError.exit_status if self.status in ("FAIL", fail_on.upper()) else 0

    def raise_for_status(self, fail_on: Literal["fail", "warn"] = "fail") -> None:
        """Raise GateError if the status is FAIL or ERROR or, with fail_on="warn", WARN."""
        if self.exit_status(fail_on):
            gates = [f"{name}: {gate}" for name, table in self.tables.items() for gate in table.failed_gates]
            gates += [finding["message"] for finding in (self.audit or {}).get("findings", ())]
            raise GateError(f"data quality: {self.status}", *(error.message for error in self.errors), *gates)
