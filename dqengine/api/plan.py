"""Predicts a job's time, memory and output."""

import datetime as dt
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqengine import redaction
from dqengine.api.arguments import AnyRuleset, Now, PathLike
from dqengine.capacity.calibration import Calibration, usual_path
from dqengine.capacity.forecast import Forecast
from dqengine.capacity.forecaster import Forecaster, Question
from dqengine.checks import options
from dqengine.engine.planner import make_plan
from dqengine.errors import RulesetError
from dqengine.history.runs import History
from dqengine.io import formats
from dqengine.io.locations import locate
from dqengine.publish.request import as_size
from dqengine.ruleset import paths
from dqengine.runtime import parallel
from dqengine.runtime.memory import scratch

_MONTHS = {"day": 12 / 365.25, "week": 84 / 365.25, "month": 1, "quarter": 3, "year": 12}


@redaction.scoped
def plan(
    ruleset: AnyRuleset,
    sources: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    now: Now = None,
    *,
    scale: float = 1,
    threads: int | None = None,
    window: dt.timedelta | str | None = None,
    memory: int | str | None = None,
    growth: str | None = None,
    verdict_only: bool = False,
    format: str = "qvd",
    split: bool = False,
    certified: PathLike | None = None,
    issues: PathLike | None = None,
    per_file: bool = False,
    calibration: PathLike | None = None,
    temp: PathLike | None = None,
    variables: Mapping[str, str] | None = None,
) -> Forecast:
    """Predict a job by rehearsing it on samples of its tables, in a temporary folder.

    `out` is the job's output folder, whose history is read. Nothing is written there, nor to `certified` or `issues`.
    """
    if not 1e-9 <= scale <= 1e9 or not (threads is None or 1 <= threads <= 4096):
        raise RulesetError("scale must be above 0 and at most a billion, and threads from 1 to 4096")
    if growth is not None and window is None and memory is None:
        raise RulesetError("growth needs a window or a memory to break")
    try:
        seconds = None if window is None else options.duration(window).total_seconds()
    except ValueError as error:
        raise RulesetError(f"window: {error}") from None
    limits = seconds, as_size("memory", memory), None if growth is None else _monthly(growth)
    formats.writing(str(format))
    planned = make_plan(ruleset, sources, now, variables)
    for unreadable in planned.broken.values():
        raise unreadable
    measured = None
    if calibration is not None or usual_path().exists():
        measured = Calibration.load(usual_path() if calibration is None else Path(calibration))
    set_at = None if certified is None else locate(certified)
    if set_at is None and planned.ruleset.certified:
        set_at = paths.find(planned.ruleset.certified, planned.ruleset, planned.clock)
    writes = not verdict_only or set_at is not None  # a certified set needs the tables too
    if split and not writes:
        raise RulesetError("split needs an output folder or a certified set")
    threads = threads or (measured.threads if measured else parallel.threads())
    chosen = {"format": format, "split": split, "per_file": per_file}
    question = Question(scale, threads, writes, *limits, chosen, issues is not None, set_at)
    history = None if out is None else History(Path(out))
    with scratch.folder(None if temp is None else Path(temp)) as folder:
        return Forecaster(planned, question, measured, history, folder).forecast()


def _monthly(growth: str) -> float:
    found = re.fullmatch(rf"(\d{{1,4}}(?:\.\d{{1,4}})?) *% *(?:/ *({'|'.join(_MONTHS)}))?", str(growth).strip().lower())
    if found is None or not float(found[1]):
        raise RulesetError(f'growth: "{growth}" is not a rate; write it as 5%/month or 40%/year')
    return (1 + float(found[1]) / 100) ** (1 / _MONTHS[found[2] or "month"])
