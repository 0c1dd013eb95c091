"""Turns a path as a ruleset writes it into a real one."""

import datetime as dt
import re
from pathlib import Path

import numpy as np

from dqengine.errors import RulesetError, unknown
from dqengine.ruleset.model import Ruleset
from dqengine.table import clock, display
from dqengine.table.clock import Clock

_TODAY = re.compile(r"\$\{today(?:([-+]\d{1,5})d)?(?::([^}]+))?\}")


def is_connected(path: str) -> bool:
    return path.lower().startswith("lib://")


def resolve(path: str, ruleset: Ruleset, now: Clock) -> Path:
    """It may use a connection, a date and backslashes, and is relative to the ruleset."""

    def date(match: re.Match[str]) -> str:
        day = clock.day_number(now.now + dt.timedelta(days=int(match[1] or 0)))
        return display.show(np.array([day]), display.NumberFormat("DATE", fmt=match[2] or "YYYYMMDD"))[0].as_py()

    path = _TODAY.sub(date, path).replace("\\", "/")
    if "${today" in path:
        raise RulesetError(f"{path}: write a date as ${{today}}, ${{today:YYYY-MM-DD}} or ${{today-1d:YYYYMMDD}}")
    if not is_connected(path):
        return ruleset.document.folder / path
    name, _, rest = path[len("lib://") :].partition("/")
    if name not in ruleset.connections:
        raise RulesetError(unknown("connection", name, ruleset.connections))
    return ruleset.document.folder / ruleset.connections[name].replace("\\", "/") / rest.lstrip("/")
