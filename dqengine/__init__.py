"""Data-quality checks for Qlik QVD files and CSV."""

import importlib
from typing import TYPE_CHECKING, Any

from dqengine.errors import DQError, FileError, GateError, RulesetError

if TYPE_CHECKING:
    from dqengine.api import read_qvd, validate, write_qvd
    from dqengine.engine.result import Result, RuleResult, TableResult
    from dqengine.exploring import Audit, Draft, Profile, audit, init, profile
    from dqengine.ruleset.model import Ruleset
    from dqengine.sizing import Calibration, Forecast, bench, plan
    from dqengine.trying import Evaluation, evaluate, explain

__version__ = "0.2.2"
__all__ = [
    "Audit", "Calibration", "DQError", "Draft", "Evaluation", "FileError", "Forecast", "GateError", "Profile", "Result",
    "RuleResult", "Ruleset", "RulesetError", "TableResult", "audit", "bench", "evaluate", "explain", "init", "plan",
    "profile", "read_qvd", "validate", "write_qvd",
]  # fmt: skip

# Imported on first use, so that `dqengine --help` waits for no library.
_HOMES = {
    "api": ["read_qvd", "validate", "write_qvd"],
    "engine.result": ["Result", "RuleResult", "TableResult"],
    "exploring": ["Audit", "Draft", "Profile", "audit", "init", "profile"],
    "ruleset.model": ["Ruleset"],
    "sizing": ["Calibration", "Forecast", "bench", "plan"],
    "trying": ["Evaluation", "evaluate", "explain"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"dqengine.{home}"), name)
    raise AttributeError(f"module 'dqengine' has no attribute {name!r}")
