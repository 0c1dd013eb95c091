"""Checks one table."""

import dataclasses
import functools
from dataclasses import dataclass

import pyarrow as pa

from dqengine import parallel, trace
from dqengine.engine import gating, outcome, scan, score
from dqengine.engine.context import Loaded, RuleContext, Tables
from dqengine.engine.outcome import Outcome
from dqengine.engine.plan import Portion, TablePlan
from dqengine.engine.result import TableResult, worst
from dqengine.errors import counted
from dqengine.formats import export
from dqengine.formats.frames import FrameSource
from dqengine.ruleset.model import HAS_ANY_ISSUE, SUPERSEDED
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array
from dqengine.table.column import Column, Table


@dataclass
class Checked:
    name: str
    result: TableResult
    flagged: Table
    flags: set[str]  # the columns that dqengine names itself
    quarantined: Array


def check(name: str, tables: Tables, past: gating.Past) -> Checked:
    loaded = tables.to_check(name)
    with parallel.suited_to(
        max([loaded.table.grain, *(tables.whole(o).table.grain for o in loaded.plan.spec.others())])
    ):
        return _check(loaded, tables, past)


def _check(loaded: Loaded, tables: Tables, past: gating.Past) -> Checked:
    plan, name, spec, table = tables.plan, loaded.plan.name, loaded.plan.spec, loaded.table
    checks = scan.prepare(plan, loaded, tables)
    scan.scan(plan, name, table.rows, checks, table.columns.values() if name in tables.every_column else ())
    outcomes = outcome.outcomes(loaded, checks)
    result = score.score(loaded, outcomes, partial=bool(plan.portion))
    gating.judge(loaded, tables, past, result)
    result.layer, result.degraded = spec.layer, loaded.plan.degraded
    result.status = worst([result.status, "WARN" if result.degraded else "PASS"])

    added = [loaded.columns[derived] for derived in spec.derive]
    for found in outcomes:
        added += [Column.flag(spec.prefix + found.name, found.flag, table.rows), *found.added]
    quarantined = issues = score.issues(outcomes, table.rows)
    if spec.deduplicate:
        superseded, quarantined = _deduplicate(loaded, tables, outcomes)
        result.superseded = arrays.count_bits(superseded)
        added.append(Column.flag(spec.prefix + SUPERSEDED, superseded, table.rows))
    added.append(Column.flag(spec.prefix + HAS_ANY_ISSUE, issues, table.rows))
    if spec.segment_by:
        result.segments = score.segments(RuleContext(loaded, tables).column(spec.segment_by), issues)

    new = {column.name: column for column in added}
    result.replaced_fields = [field for field in loaded.plan.source.names if field in new]
    result.notes = table.notes + [
        f'the input\'s "{field}" is replaced in the output' for field in result.replaced_fields
    ]
    result._flagged = functools.partial(_flagged, loaded.plan, plan.portion, Table(table.rows, new))
    kept = {field: column for field, column in table.columns.items() if field not in new}
    flagged = dataclasses.replace(table, columns=kept | new, lineage=(*table.lineage, *_lineage(loaded, result)))
    return Checked(name, result, flagged, new.keys() - spec.derive, quarantined)


def _lineage(loaded: Loaded, result: TableResult) -> list[tuple[str, str]]:
    """This step, spelled as Qlik spells its own: each file read, then what was done."""
    steps = [
        (trace.redacted("".join(filter(str.isprintable, f"{file.path.absolute()};"))), "")
        for file in loaded.plan.source.files
    ]
    if origin := loaded.plan.spec.origin:
        steps.insert(0, (f"{origin.connection};", origin.described()["hint"]))
    done = f"dqengine check of {loaded.plan.name}: {counted(len(result.rules), 'rule')}, {result.status}"
    return [*steps, ("dqengine;", done)]


def _deduplicate(loaded: Loaded, tables: Tables, outcomes: list[Outcome]) -> tuple[Array, Array]:
    """The superseded rows, and the rows to quarantine: being a duplicate is not held against a survivor."""
    spec, column = loaded.plan.spec, RuleContext(loaded, tables).column
    assert spec.deduplicate
    key, by = list(map(column, spec.deduplicate.key)), spec.deduplicate.by
    rows = keys.superseded_rows(key, column(by) if by else None, spec.deduplicate.keep in ("newest", "last"))
    settled = {name for name, rule in spec.rules.items() if {*map(column, getattr(rule, "unique", ()))} >= {*key}}
    superseded = arrays.pack(rows)
    return superseded, superseded | score.issues([o for o in outcomes if o.name not in settled], len(rows))


def _flagged(plan: TablePlan, portion: Portion, added: Table) -> pa.Table:
    own = isinstance(plan.source, FrameSource) and not portion
    table = plan.source.table if own else export.to_arrow(plan.read(True, portion)[0])  # type: ignore[attr-defined]
    table = table.drop_columns([name for name in table.column_names if name in added.columns])
    more = export.to_arrow(added)
    return pa.table([*table.columns, *more.columns], pa.schema([*table.schema, *more.schema]))
