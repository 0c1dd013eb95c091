"""What a caller asks of a run. The run itself checks these options, so that a wrong one leaves an ERROR verdict."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from dqengine.checks import options
from dqengine.engine.plan import Portion
from dqengine.errors import RulesetError, unknown
from dqengine.io import formats

PathLike = str | os.PathLike[str]
FailOn = Literal["fail", "warn"]
ALERT_VARIABLE = "DQENGINE_ALERT"


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    memory_limit: int | None = None
    temp: Path | None = None
    per_file: bool = False
    scheduler: object = None


@dataclass(frozen=True)
class Request:
    """The arguments of `validate`, and three that only the command line has."""

    ruleset: Any
    sources: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    out: PathLike | None = None
    now: object = None
    format: str = "qvd"
    split: bool = False
    certified: PathLike | None = None
    junit: PathLike | None = None
    issues: PathLike | None = None
    alert: str | Sequence[str] | None = None
    fail_on: FailOn = "fail"
    limit: int | None = None
    sample: float | str | None = None
    seed: int = 0
    threads: int | None = None
    memory_limit: int | str | None = None
    temp: PathLike | None = None
    per_file: bool = False
    scheduler: object = None
    plugins: Sequence[Path] = ()
    log: Path | None = None
    mistake: str | None = None  # why the command line could not be read; the other fields have what could be

    @property
    def is_partial(self) -> bool:
        return self.limit is not None or self.sample is not None

    @property
    def alert_addresses(self) -> list[str]:
        given = [self.alert] if isinstance(self.alert, str) else self.alert or []
        return list(dict.fromkeys(filter(None, [*given, *os.environ.get(ALERT_VARIABLE, "").split()])))

    def portion(self) -> Portion:
        if self.mistake:
            raise RulesetError(self.mistake)
        try:
            portion = Portion(self.limit, None if self.sample is None else float(options.share(self.sample)), self.seed)
        except ValueError as error:
            raise RulesetError(f"sample: {error}") from None
        if portion.sample == 0 or (self.limit is not None and self.limit < 1) or self.seed < 0:
            raise RulesetError("limit and sample must be above 0, and seed must not be negative")
        return portion

    def resources(self) -> Resources:
        per_file = self.per_file or self.scheduler is not None
        if per_file and self.is_partial:
            raise RulesetError(
                "a partial run is made in one process; drop the limit and sample, or the scheduler and per-file"
            )
        temp = None if self.temp is None else Path(self.temp)
        return Resources(self.threads, as_size("memory limit", self.memory_limit), temp, per_file, self.scheduler)

    def check_choices(self) -> None:
        if self.format != "qvd":  # a run that neither reads nor writes a QVD need not import that format
            formats.writing(str(self.format))
        if self.fail_on not in get_args(FailOn):
            raise RulesetError(unknown("fail_on", str(self.fail_on), get_args(FailOn)))


def as_size(what: str, given: int | str | None) -> int | None:
    try:
        return given if given is None or isinstance(given, int) else options.size(given)
    except ValueError as error:
        raise RulesetError(f"{what}: {error}") from None
