"""Runs a plan, a table at a time."""

import dataclasses
import functools
from collections.abc import Callable

import pyarrow as pa

from dqengine.engine import outcome, scan, score
from dqengine.engine.context import Loaded, Tables
from dqengine.engine.plan import Plan, TablePlan
from dqengine.engine.result import Result, TableResult, worst
from dqengine.errors import counted
from dqengine.formats import export
from dqengine.ruleset.model import HAS_ANY_ISSUE
from dqengine.table.column import Column, Table

Writer = Callable[[str, Table, TableResult], None]


def run(plan: Plan, write: Writer | None = None) -> Result:
    """`write` is given each flagged table as soon as it has been checked, so that it can then be let go."""
    checked = [table for table in plan.tables.values() if table.spec.is_checked]
    tables = Tables(plan, {name: bool(write) and table.spec.is_checked for name, table in plan.tables.items()})
    result = Result(status="PASS", now=plan.clock.now, timezone=plan.clock.zone)
    for position, table in enumerate(checked):
        result.tables[table.name] = _check(plan, tables(table.name), tables, write)
        for name, parent in tables.loaded.items():
            if not parent.plan.spec.is_checked:
                result.notes += [note for note in _parent_notes(name, parent) if note not in result.notes]
        later = checked[position + 1 :]
        tables.keep_only({read.table or t.name for t in later for rule in t.spec.rules.values() for read in rule.reads})
    result.status = worst(table.status for table in result.tables.values())
    result.sources = {name: table.source.describe() for name, table in plan.tables.items()}
    return result


def _check(plan: Plan, loaded: Loaded, tables: Tables, write: Writer | None) -> TableResult:
    name, spec, table = loaded.plan.name, loaded.plan.spec, loaded.table
    checks = scan.prepare(plan, loaded, tables)
    scan.scan(plan, name, table.rows, checks)
    outcomes = outcome.outcomes(loaded, checks)
    result = score.score(spec, table.rows, outcomes)

    added = [loaded.columns[derived] for derived in spec.derive]
    for found in outcomes:
        added += [Column.flag(spec.prefix + found.name, found.flag, table.rows), *found.added]
    added.append(Column.flag(spec.prefix + HAS_ANY_ISSUE, score.issues(outcomes, table.rows), table.rows))
    new = {column.name: column for column in added}
    result.replaced_fields = [field for field in loaded.plan.source.names if field in new]
    result.notes = table.notes + [
        f'the input\'s "{field}" is replaced in the output' for field in result.replaced_fields
    ]
    result._flagged = functools.partial(_flagged, loaded.plan, Table(table.rows, new))
    if write:
        kept = {field: column for field, column in table.columns.items() if field not in new}
        write(name, dataclasses.replace(table, columns=kept | new), result)
    return result


def _flagged(plan: TablePlan, added: Table) -> pa.Table:
    table = export.source_to_arrow(plan.source, plan.default, plan.readings)
    table = table.drop_columns([name for name in table.column_names if name in added.columns])
    more = export.to_arrow(added)
    return pa.table([*table.columns, *more.columns], pa.schema([*table.schema, *more.schema]))


def _parent_notes(name: str, parent: Loaded) -> list[str]:
    notes = list(parent.table.notes)
    if malformed := parent.plan.source.malformed:
        notes.append(
            f"{counted(len(malformed.rows), 'row')} with too few or too many cells, first on line {malformed.lines[0]}"
        )
    return [f"{name}: {note}" for note in notes]
