"""The trace log, through standard `logging`, and the hiding of secrets from it and from all else that we write."""

import contextlib
import datetime as dt
import json
import logging
import re
import sys
import time
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

log = logging.getLogger("dqengine")
log.addHandler(logging.NullHandler())
secrets: ContextVar[Collection[str]] = ContextVar("secrets", default=())


def redacted(text: str, hidden: Collection[str] | None = None) -> str:
    for secret in sorted(secrets.get() if hidden is None else hidden, key=len, reverse=True):
        text = text.replace(secret, "***")
    return re.sub(r"(:[/\\]{1,2}[^\s:/\\@]{1,200}:)[^\s/\\]{1,200}@", r"\1***@", text) if "@" in text else text


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # whose `getrusage` would count the memory of the process that started this one
        with contextlib.suppress(OSError, IndexError):
            return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def event(name: str, level: int = logging.INFO, **details: object) -> None:
    if log.isEnabledFor(level):
        safe = {key: v if isinstance(v, int | float) else redacted(str(v)) for key, v in details.items()}
        pairs = "".join(f" {key}={json.dumps(value)}" for key, value in safe.items())
        log.log(level, "[QC] %s%s", name, pairs, extra={"qc": {"event": name, **safe}})


@contextlib.contextmanager
def step(kind: str, **details: object) -> Iterator[dict[str, object]]:
    """Log a start and an end. What the caller puts in the dictionary is logged with the end."""
    event(f"{kind} start", logging.INFO, **details)
    started, outcome = time.perf_counter(), dict[str, object]()
    try:
        yield outcome
    except BaseException:
        outcome["status"] = "ERROR"
        raise
    finally:
        if log.isEnabledFor(logging.INFO):
            outcome |= {"seconds": round(time.perf_counter() - started, 3), "peak_mb": peak_bytes() >> 20}
            event(f"{kind} end", logging.INFO, **details, **outcome)


class Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = dt.datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
        details: dict[str, Any] = getattr(record, "qc", {})
        if self.as_json:
            return json.dumps({"time": moment, "level": record.levelname, "message": record.getMessage(), **details})
        return f"{moment} {record.getMessage()}"
