"""A job at a smaller scale: files that stand in for its tables, and a ruleset that reads them."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.capacity.sample import FEW, Sample, first_sightings, with_rows
from dqengine.checks.check import Scope
from dqengine.engine.plan import Plan
from dqengine.io import files, formats
from dqengine.qlik import model_tables
from dqengine.ruleset.audit import AuditSpec
from dqengine.ruleset.csv import CsvSpec
from dqengine.ruleset.model import Ruleset, TableSpec
from dqengine.runtime import memory, parallel
from dqengine.table import arrays, keys
from dqengine.table.arrays import Texts
from dqengine.table.codes import BLOCK_ROWS, Block, Blocks, Listed
from dqengine.table.column import Column, Table

MOST_ROWS, MOST_CELLS, MOST_BYTES = 8_000_000, 60_000_000, 600_000_000  # of the larger miniature
_STEP = 4  # the job is so many times larger than its larger miniature, and that usually than the smaller
_ROOMY = 4 << 30  # with less free memory than this, the miniatures are smaller in proportion
_ORPHANS = 1000  # a table that others refer to lacks one row in so many, since looking into orphans takes time


class Miniatures:
    """`scales` are those that are worth rehearsing: the one asked for if it is small enough, and otherwise two.

    With `must_grow` there are always those two as well, so that larger scales can be predicted.
    """

    def __init__(self, plan: Plan, scale: float, writes: bool, must_grow: bool) -> None:
        self.plan, self.aim = plan, scale
        needed = {other for name, spec in plan.checked.items() for other in (name, *spec.others())}
        needed.update(model_tables.members(plan.ruleset) if writes else ())
        tables = {name: table for name, table in plan.tables.items() if name in needed}
        estimates = {name: table.source.estimate() for name, table in tables.items()}
        rows = max(estimate.rows for estimate in estimates.values())
        cells = sum(estimates[name].rows * len(table.source.names) for name, table in tables.items())
        size = sum(max(estimates[name].bytes, table.source.size) for name, table in tables.items())
        most = min(MOST_ROWS / max(rows, 1), MOST_CELLS / max(cells, 1), MOST_BYTES / max(size, 1))
        most *= min(1, memory.available() / _ROOMY)
        largest = min(max(scale, most) / _STEP, most)  # below a quarter of the most, growth is lost in the noise
        # Until every thread has blocks to work on, its buffers seem to grow with the rows.
        fills_buffers = 2 * BLOCK_ROWS * parallel.threads() / max(rows, 1)
        pair = [min(max(largest / _STEP, fills_buffers), largest / 2), largest] if scale > largest or must_grow else []
        self.scales = sorted({*pair, scale} if scale <= largest else pair)
        self.samples = {
            # A text file's rows are only estimated, so the limit leaves room to find its end.
            name: Sample(table, estimates[name], max(round(1.05 * estimates[name].rows * self.scales[-1]), FEW))
            for name, table in tables.items()
        }
        self.rows = sum(self.samples[name].rows for name in plan.checked)

    def has_more_files(self, name: str) -> bool:
        """Whether a glob is scaled by the number of its files. With few files, it is scaled by their size."""
        count = len(self.samples[name].plan.source.files)
        return count >= 30 and count * self.scales[0] >= 2

    def write(self, scale: float, folder: Path) -> Ruleset:
        tables = {name: sample.resized(scale, max(scale, self.aim)) for name, sample in self.samples.items()}
        rows = {name: sample.rows_at(scale) for name, sample in self.samples.items()}
        for child, parent, pairs in self._references():
            is_real = scale <= 1 and rows[parent] == self.samples[parent].rows
            if rows[child] and rows[parent] and not (is_real or _agree(tables[child], tables[parent], pairs)):
                tables[child] |= _referring(tables[child], tables[parent], pairs)
                whole = self.samples[parent].rows_at(scale)
                rows[parent] = whole - whole // _ORPHANS
        specs = {}
        for number, (name, sample) in enumerate(self.samples.items()):
            source, kind = sample.plan.source, stand_in_format(sample)
            count = max(1, round(len(source.files) * (scale if self.has_more_files(name) else 1)))
            count = min(count, max(rows[name], 1), 10_000)
            edges = np.linspace(0, rows[name], count + 1).astype(int)
            for part, (start, stop) in enumerate(itertools.pairwise(edges)):
                chosen = np.arange(start, stop)
                columns = {own: _part_of(column, chosen) for own, column in tables[name].items()}
                with files.create(folder / f"table{number}-{part:05}.{kind}") as out:
                    _write(sample, Table(len(chosen), columns), out)
            path = folder / f"table{number}-{'*' if source.is_glob else '00000'}.{kind}"
            specs[name] = _reading_from(self.plan.ruleset.tables[name], sample, path)
        # Nothing may reach beyond the rehearsal's folder, and a failed gate must not spare any work.
        private: dict[str, Any] = {"certified": None, "alerts": [], "connections": {}, "audit": AuditSpec()}
        private |= {"timezone": self.plan.clock.zone, "stop_on_fail": False, "on_error": "stop"}
        return self.plan.ruleset.model_copy(update={"tables": specs, **private})

    def _references(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        """For each rule such as `exists`: its table, the other table, and which column is looked up in which."""
        for name in self.plan.checked:
            table = self.plan.tables[name]
            for rule in table.spec.rules.values():
                for other in rule.others if rule.scope is Scope.KEY else ():
                    parent = self.plan.tables[other]
                    own = (table.names.find(read.column) for read in rule.reads if read.table is None)
                    theirs = (parent.names.find(read.column) for read in rule.reads if read.table == other)
                    pairs = dict(zip(own, theirs, strict=False))
                    if all(a in table.source.names and b in parent.source.names for a, b in pairs.items()):
                        yield name, other, pairs


def stand_in_format(sample: Sample) -> str:
    return "parquet" if sample.estimate.costs_like == "frame" else sample.estimate.costs_like


def _agree(child: Mapping[str, Column], parent: Mapping[str, Column], pairs: dict[str, str]) -> bool:
    """Whether nearly all of the child's rows have a partner already, as where both tables are in the same order."""
    own = [child[name] for name in pairs]
    orphans = keys.orphan_rows(own, [parent[name] for name in pairs.values()])
    return bool((orphans & ~keys.missing_rows(own, Block(0, len(orphans)))).mean() < 0.01)


def _referring(child: Mapping[str, Column], parent: Mapping[str, Column], pairs: dict[str, str]) -> dict[str, Column]:
    """The child's columns, filled from the parent's rows. Otherwise most of its rows would be orphans."""
    groups = keys.group_of_rows([child[name] for name in pairs])
    in_order = groups[first_sightings(groups)]
    parent_rows = np.zeros(groups.max() + 1, np.int64)
    parent_rows[in_order] = np.arange(len(in_order)) * next(iter(parent.values())).rows // len(in_order)
    return {own: replace(with_rows(parent[theirs], parent_rows[groups]), name=own) for own, theirs in pairs.items()}


def _part_of(column: Column, rows: arrays.Array) -> Column:
    """A small part takes only its own values, or each file of a glob would cost as much as the whole table."""
    part = column.select(rows)
    if 8 * len(rows) > column.values.size:
        return with_rows(part, np.arange(len(rows)))
    codes = part.row_codes()
    held, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # as Qlik stores them
    return Column(column.name, column.written.take(held[order]), Listed(np.argsort(order)[places]), column.content)


def _write(sample: Sample, table: Table, out: BinaryIO) -> None:
    if (kind := stand_in_format(sample)) != "csv":
        formats.writing(kind).write(table, "miniature", out)
        return
    # The ordinary writer quotes every cell and alters those that look like formulas, which would change the work.
    delimiter = _delimiter(sample)
    headings = _cells(pa.array(table.columns, arrays.TEXT), delimiter).to_pylist()
    out.write(f"{delimiter.join(headings)}\n".encode())
    spelled = [(column, _cells(column.values.spellings, delimiter)) for column in table.columns.values()]

    def lines(block: Block) -> memoryview:
        cells = [arrays.take(texts, column.codes.read(block)) for column, texts in spelled]
        joined = pc.binary_join_element_wise(*cells, pa.scalar(delimiter, arrays.TEXT))
        return arrays.all_bytes(arrays.join(joined, "\n")).data

    out.writelines(parallel.ordered(lines, Blocks(table.rows)))


def _delimiter(sample: Sample) -> str:
    return sample.plan.source.delimiter(sample.plan.source.names[0]) or ","


def _cells(texts: Texts, delimiter: str) -> Texts:
    texts = texts.fill_null("")
    needs_quotes = pc.match_substring_regex(texts, f'["\\r\\n\\x{ord(delimiter):02x}]')
    return pc.if_else(needs_quotes, arrays.join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _reading_from(spec: TableSpec, sample: Sample, path: Path) -> TableSpec:
    csv = CsvSpec()
    if stand_in_format(sample) == "csv":
        kept = {"decimal": spec.csv.decimal, "verbatim": spec.csv.verbatim}
        csv = csv.model_copy(update={"delimiter": _delimiter(sample), "quote": '"', "header": 1, **kept})
    changes = {"source": str(path), "fallback": None, "sheet": None, "csv": csv}
    return spec.model_copy(update=changes | ({"certified": None} if spec.certified else {}))
