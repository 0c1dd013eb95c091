"""A table's first rows, and how to make from them a table of any size that has the same proportions."""

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dqengine.checks.check import Scope
from dqengine.engine.plan import TablePlan
from dqengine.io import formats
from dqengine.io.csv.options import CsvOptions
from dqengine.io.csv.text import COMPRESSIONS
from dqengine.io.qvd.reader import QvdSource
from dqengine.io.source import Estimate, Source
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Listed
from dqengine.table.column import Column
from dqengine.table.values import Held, Joined, Values

FEW = 2000  # a table of so few rows, or a column of so few values, is never made smaller


def with_rows(column: Column, rows: Array) -> Column:
    """These rows of it, in any order and with any repeats."""
    codes = Listed(column.row_codes()[rows].astype(np.int32))
    return replace(column, codes=codes, arrow=None, known_counts=None, unused=None, may_be_in_order=False)


def first_sightings(ids: Array) -> Mask:
    """Which rows are the first to hold their id."""
    first = np.full(ids.max(initial=0) + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    seen = np.zeros(len(ids) + 1, np.bool_)
    seen[first] = True
    return seen[:-1]


def _ids(column: Column) -> Array:
    """For each row, a number that only rows of an equal value share."""
    return column.values.firsts[column.row_codes()]


class Sample:
    def __init__(self, plan: TablePlan, estimate: Estimate, limit: int) -> None:
        self.plan, self.estimate = plan, estimate
        source, is_converted = plan.source, _is_converted(plan.source, estimate)
        if is_converted:  # so that loading the reader's code is not timed
            source.read(source.names, plan.default, limit=1)
        started = time.perf_counter()
        self.table = source.read(source.names, plan.default, plan.readings, limit)
        seconds = time.perf_counter() - started
        self.rows = self.table.rows if self.table.rows < limit else max(estimate.rows, limit)  # of the whole table
        # How long the whole source takes to read, if a miniature cannot show that.
        self.read_seconds = None
        if is_converted:
            self.read_seconds = seconds * self.rows / max(self.table.rows, 1) + _seconds_to_open(plan)
        self._is_new: dict[str, Mask] = {}
        self._distinct: dict[str, float] = {}  # in the whole table
        for name, column in self.table.columns.items():
            self._is_new[name] = first_sightings(ids := _ids(column))
            self._distinct[name] = _stored(source, name) if isinstance(source, QvdSource) else _chao(ids, self.rows)

    def rows_at(self, scale: float) -> int:
        return max(round(self.rows * scale), min(self.rows, FEW))

    def distinct_at(self, name: str, scale: float) -> float:
        """Keys grow with the rows, amounts with their square root, and categories and days not at all."""
        distinct, values = self._distinct[name], self.table.columns[name].values
        spec = self.plan.spec
        groupings = filter(None, [spec.segment_by, *(getattr(gate, "by", None) for gate in spec.gates.values())])
        if name in map(self.plan.names.find, groupings):  # a category, however few rows there are to show it
            return min(distinct, self.rows * scale)
        is_amount = values.has_number.any() and not values.extent[2]
        if distinct > self.rows * (0.9 if is_amount else 0.5):
            return distinct * scale
        growth = 1 if distinct < max(FEW, self.rows / 100) else math.sqrt(scale) if is_amount else scale
        return min(distinct * growth, self.rows * scale)

    def _share(self, name: str, scale: float, aim: float) -> float:
        """How many distinct values a column has in a miniature."""
        return max(1, min(self._distinct[name], FEW), self.distinct_at(name, aim) * scale / aim)

    def bytes_saved(self, scale: float, aim: float) -> float:
        """How much shorter a miniature's QVD is than its share, because fewer values need fewer bits in each row."""
        ratios = (self.distinct_at(name, aim) / self._share(name, scale, aim) for name in self.table.columns)
        return self.rows_at(scale) * sum(math.log2(max(ratio, 1)) for ratio in ratios) / 8

    def resized(self, scale: float, aim: float) -> dict[str, Column]:
        """The columns with `scale` times the rows, as a miniature of the table at the larger scale `aim`.

        The first rows alone would not do: they hold far more than their share of the distinct values, and most of the
        work and the memory go by values. So each column is drawn from only as many rows as hold its share.
        """
        rows, random, columns = self.rows_at(scale), np.random.default_rng(1), dict(self.table.columns)
        for names, is_key in self._groups if rows else ():
            wanted = {name: self._share(name, scale, aim) for name in names}
            is_new = {name: self._is_new[name] for name in names}
            if rows > self.table.rows:
                shortfalls = {name: wanted[name] / int(is_new[name].sum()) for name in names}
                copies = math.ceil(min(rows / self.table.rows, math.inf if is_key else max(shortfalls.values())))
                for name in names if copies > 1 else ():
                    columns[name] = _copied(columns[name], copies, renews=shortfalls[name] > 1.1)
                    is_new[name] = first_sightings(_ids(columns[name]))
            held = np.cumsum(sum(mask[:rows].astype(np.int32) for mask in is_new.values()))
            is_kept = is_key or all(self.distinct_at(name, aim) <= FEW for name in names)
            used = len(held) if is_kept else max(1, int(np.searchsorted(held, sum(wanted.values()), "right")))
            chosen = np.append(np.arange(used), random.integers(0, used, rows - used))
            columns |= {name: with_rows(columns[name], chosen) for name in names}
        return columns

    @functools.cached_property
    def _groups(self) -> list[tuple[list[str], bool]]:
        """The columns that a rule reads together keep their rows together, so that about as many rows fail.

        Each group says whether it holds a key of several columns, whose rows must not be repeated.
        """
        groups = {name: ({name}, False) for name in self.table.columns}
        for written, may_be_key in self._ties():
            names = [name for name in dict.fromkeys(map(self.plan.names.find, written)) if name in groups]
            is_key = may_be_key and len(names) > 1 and self._are_mostly_distinct(names)
            tied = [groups[name] for name in names]
            joined = set[str]().union(*(members for members, _ in tied))
            groups |= dict.fromkeys(joined, (joined, is_key or any(key for _, key in tied)))
        return [(sorted(members), is_key) for name, (members, is_key) in groups.items() if name == min(members)]

    def _are_mostly_distinct(self, names: list[str]) -> bool:
        groups = keys.group_of_rows([self.table.columns[name] for name in names])
        return bool(np.count_nonzero(first_sightings(groups)) > 0.9 * self.table.rows)

    def _ties(self) -> Iterator[tuple[list[str], bool]]:
        """The columns that each rule reads, and whether it compares rows with one another."""
        spec = self.plan.spec
        yield spec.key or [], True
        yield self.plan.derived_from, False
        for place, check in spec.checks():
            if place[0] in ("rules", "deduplicate") and not check.others:
                yield self.plan.columns_of(check), check.scope in (Scope.KEY, Scope.TABLE)


def _is_converted(source: Source, estimate: Estimate) -> bool:
    """Whether it is a database, a workbook, or anything else that takes longer to read than its miniature's format."""
    if not source.files:
        return source.location is not None
    how, ending = source.describe()[0], source.files[0].path.suffix.lower()
    is_plain = how.keys().isdisjoint({"sheet", "widths"}) and str(how.get("encoding", "utf-8")).startswith("utf-8")
    return not is_plain or ending in (".zip", *COMPRESSIONS) or estimate.costs_like == "frame"


def _seconds_to_open(plan: TablePlan) -> float:
    """A workbook is read whole when it is opened. So it is opened once more, to time that."""
    files, sheet, started = plan.source.files, plan.source.describe()[0].get("sheet"), time.perf_counter()
    if sheet:
        formats.of(files[0].path).open(files, plan.default.zone, CsvOptions(sheet=plan.spec.sheet, header=0))
    return time.perf_counter() - started


def _stored(source: QvdSource, name: str) -> int:
    """A field's distinct values, from the headers. Where a file's rows repeat its values, the others share them."""
    symbols = [field.symbols for field in source.fields(name)]
    return sum(symbols) if 2 * sum(symbols) > sum(source.sizes) else max(symbols)


def _chao(ids: Array, rows: int) -> float:
    """Chao's estimate of the distinct values in all the rows, from how many the sample has once and twice."""
    counts = np.bincount(ids)
    seen, once, twice = np.count_nonzero(counts), np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    unseen = once * (once - 1) / (2 * (twice + 1))
    rate = once / (len(ids) * unseen + once) if unseen else 0
    return float(min(rows, seen - unseen * math.expm1(-rate * (rows - len(ids)))))


def _copied(column: Column, copies: int, renews: bool) -> Column:
    """The column several times over. If it `renews`, each copy has values of its own."""
    repeated = with_rows(column, np.tile(np.arange(column.rows), copies))
    if not renews:
        return repeated
    codes = repeated.row_codes() + np.arange(copies).repeat(column.rows) * column.values.size
    return Column(column.name, _renewed(column, copies), Listed(codes), column.content)


def _renewed(column: Column, copies: int) -> Values:
    """Numbers move on by their range, dates move back a second, and texts get the copy's number."""
    values = column.values
    every, copy = np.tile(np.arange(values.size), copies), np.arange(copies).repeat(values.size)
    low, high, _ = values.extent
    step = -1 / 86400 if column.is_date() else math.ceil(high - low + 1) if high - low < 1e9 and low <= high else 0
    words = arrays.only(values.texts, values.text_only)
    later = Held(
        values.numbers[every] + (copy + 1) * step,
        arrays.join(arrays.take(words, every), arrays.to_texts(copy)),
        number_format=values.format,
    )
    # A QVD from Qlik spells its numbers too, and those texts take room.
    spelled = Held(later.numbers, later.spellings, number_format=values.format)
    return Joined([values, spelled if (values.has_text & values.has_number).any() else later])
