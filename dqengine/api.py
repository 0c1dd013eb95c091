"""The Python interface."""

import datetime as dt
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa

from dqengine.checks import options
from dqengine.engine import plan as planning
from dqengine.engine import run
from dqengine.engine.plan import Plan
from dqengine.engine.result import Result
from dqengine.errors import RulesetError, unknown
from dqengine.formats import export, files
from dqengine.formats.opening import expand, open_source
from dqengine.formats.qvd import writer
from dqengine.formats.qvd.reader import QvdSource
from dqengine.ruleset import loading
from dqengine.ruleset.model import Ruleset
from dqengine.table.clock import Clock
from dqengine.table.reading import Reading

PathLike = str | os.PathLike[str]
AnyRuleset = PathLike | Mapping[str, Any] | Ruleset
Now = dt.datetime | dt.date | str | None


def validate(
    ruleset: AnyRuleset,
    sources: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    now: Now = None,
    *,
    format: Literal["qvd", "parquet", "csv"] = "qvd",
) -> Result:
    """Check tables against a ruleset and, if `out` is given, write the flagged tables and the scores there.

    A failed gate is in the result's status. A wrong ruleset raises RulesetError, and a bad file FileError.
    """
    if out is None:
        return run.run(make_plan(ruleset, sources, now))
    from dqengine.report.folder import Folder, Format

    if format not in get_args(Format):
        raise RulesetError(unknown("format", format, get_args(Format)))
    folder = Folder(Path(out), format)
    if isinstance(ruleset, str | os.PathLike):
        folder.refuse_overwriting([], [Path(ruleset)])
    with folder.running():
        plan = make_plan(ruleset, sources, now)
        folder.refuse_overwriting([name for name, table in plan.tables.items() if table.spec.is_checked], plan.inputs)
        folder.claim()
        result = run.run(plan, folder.write_table)
        folder.finish(result)
    return result


def make_plan(ruleset: AnyRuleset, sources: Mapping[str, Any] | None, now: Now) -> Plan:
    loaded, problems = loading.load(ruleset)
    return planning.make(loaded, problems, sources or {}, make_clock(now, loaded.timezone))


def make_clock(now: Now, zone: str | None = None) -> Clock:
    try:
        return Clock.at(None if now is None else options.moment(now), zone)
    except (ValueError, OverflowError) as error:
        raise RulesetError(f"now: {error}") from None


def read_qvd(path: PathLike) -> pa.Table:
    """A QVD, or a glob of them, as an Arrow table. A column that mixes numbers and text comes as text."""
    source = QvdSource([files.InputFile(file) for file in expand(Path(path))])
    return export.source_to_arrow(source, Reading("UTC"), {})


def write_qvd(table: Any, path: PathLike, *, timezone: str | None = None) -> None:
    """Write any source as a QVD. Timestamps that have a zone are shown in `timezone`, by default the machine's."""
    zone = make_clock(None, timezone).zone
    source = open_source(table, zone)
    loaded = source.read(source.names, Reading(zone))
    if source.malformed:
        raise source.files[0].error(f"line {source.malformed.lines[0]} has too few or too many cells; check it instead")
    with files.create(Path(path)) as out:
        writer.write(loaded, Path(path).stem, out)
