"""The one runner. It checks a table of any number of partitions: it settles, flags, adds up, and then judges."""

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from dqengine.engine import gating, locating, marking, queries, score, settling
from dqengine.engine.counting import Counts
from dqengine.engine.loaded import Finder
from dqengine.engine.marking import Wanted
from dqengine.engine.partitions import OnePartition, Partition
from dqengine.engine.plan import Plan, TablePlan
from dqengine.engine.result import Part, TableResult, worst
from dqengine.engine.rows import KeptFlags
from dqengine.engine.sink import Destination, Sink
from dqengine.engine.tables import Tables
from dqengine.errors import counted
from dqengine.redaction import redacted
from dqengine.ruleset.model import TableSpec
from dqengine.runtime import parallel, trace
from dqengine.table.column import Table

_COMMONEST_OF_A_FILE = 1000  # of a rule's failing values, since the table's five need not lead in any one file


class _Flagged(NamedTuple):
    counts: Counts
    added: list[str]
    receipt: Any = None


def check(name: str, tables: Tables, wanted: Wanted, sink: Sink | None = None) -> TableResult:
    stage = functools.partial(trace.event, "stage", logging.DEBUG, table=name)
    stage(stage="read")
    table, plan = tables.to_check(name), tables.plan
    others = list(map(tables.whole, table.plan.spec.others()))
    destinations = sink.destinations(name, table.stems) if sink else []
    files = locating.file_names(table.source)
    with parallel.suited_to(max(some.grain for some in (table, *others))):
        stage(stage="values")
        finders = settling.settle(table, tables)
        stage(stage="rows")
        # The rows of one partition stay here, so they are written later, when their lineage can give the status.
        if isinstance(table, OnePartition):
            marked = marking.mark(table.loaded, finders, score.COMMONEST, wanted, files)
            total, receipts = _Flagged(marked.counts, list(marked.added)), []
        else:
            if wanted.listing or any(path.suffix != ".qvd" for one in destinations[:1] for path in one.paths):
                table.agree_on_types()  # a QVD is the only output whose columns have no types
            flagged = table.each("Checking", _flag_and_write, finders, wanted, files, own=destinations)
            with contextlib.closing(flagged):  # after an error, no task may go on writing
                receipts = [(total := next(flagged)).receipt]
                for later in flagged:
                    total.counts.add(later.counts)
                    receipts.append(later.receipt)
        result = score.score(table.plan.spec, total.counts)
        queries.fail_in_doubt(finders, result)
        gating.judge(table, tables, result)
        for other in others:  # a table that is only referred to has no scan of its own that would find damage
            if isinstance(other, OnePartition) and not other.plan.spec.is_checked:
                other.source.verify()
    result.key = list(dict.fromkeys(map(table.plan.names.find, table.plan.spec.key or ())))
    result._fingerprints, result._listing = total.counts.fingerprints, total.counts.listing
    _name_owners(plan.ruleset.tables[name], result)
    result.layer, result.degraded = table.plan.spec.layer, table.plan.degraded
    result.status = worst([result.status, "WARN" if result.degraded else "PASS"])
    result.replaced_fields = [field for field in table.source.names if field in total.added]
    result.notes += [f'the input\'s "{field}" is replaced in the output' for field in result.replaced_fields]
    if isinstance(table, OnePartition):
        result._rows = KeptFlags(table.plan, plan.portion, Table(result.rows, marked.added), marked.quarantine).rows
        marked.flagged.lineage += lineage(table.plan, f"{counted(len(result.rules), 'rule')}, {result.status}")
        if destinations:
            stage(stage="write")
        receipts = [destination.write(marked) for destination in destinations]
    else:
        result._rows = functools.partial(_rows_afresh, plan, name)
    if sink:
        sink.accept(name, result, receipts, marked.flagged if isinstance(table, OnePartition) else None)
    return result


def _flag_and_write(
    file: Partition,
    finders: Mapping[str, Finder],
    wanted: Wanted,
    files: Sequence[str],
    destination: Destination | None = None,
) -> _Flagged:
    loaded = file.load()
    with parallel.suited_to(loaded.table.rows):
        marked = marking.mark(loaded, finders, _COMMONEST_OF_A_FILE, wanted, files)
    marked.flagged.lineage += lineage(loaded.plan, f"file {loaded.index + 1:,} of {len(files):,}")
    return _Flagged(marked.counts, list(marked.added), destination.write(marked) if destination else None)


def lineage(table: TablePlan, done: str) -> tuple[tuple[str, str], ...]:
    """This step, spelled as Qlik spells its own: each file read, then what was done."""
    steps = [
        (redacted("".join(filter(str.isprintable, f"{file.path.absolute()};"))), "") for file in table.source.files
    ]
    if origin := table.spec.origin:
        steps.insert(0, (redacted(f"{origin.connection};"), origin.described()["hint"]))
    return (*steps, ("dqengine;", f"dqengine check of {table.name}: {done}"))


def _name_owners(written: TableSpec, result: TableResult) -> None:
    result.owner = written.owner and redacted(written.owner)
    for found, checks in ((result.rules, written.rules), (result.gates, written.gates)):
        for name, outcome in found.items():
            own = checks[name].owner if name in checks else None
            outcome.owner = redacted(own) if own else result.owner


def _rows_afresh(plan: Plan, name: str, part: Part) -> pa.Table:
    """Files that were checked one at a time have kept no rows, so the table is checked again, whole."""
    return check(name, Tables(plan), marking.ONLY_COUNTS)._part(part)
