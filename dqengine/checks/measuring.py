"""Takes a measure of a table. Each partition is summarised by group, and the summaries are merged."""

from typing import Literal, NamedTuple

import numpy as np

from dqengine.checks import figures
from dqengine.checks.check import Context
from dqengine.checks.figures import WHOLE, Cells, Group
from dqengine.checks.gate import WholeTable
from dqengine.checks.keyed import Key
from dqengine.checks.rule import rows_where
from dqengine.checks.rules.numeric import is_number
from dqengine.table import arrays, clock, keys
from dqengine.table.arrays import Array
from dqengine.table.column import Column

Name = Literal["rows", "score", "share", "sum", "mean", "min", "max", "median", "quantile", "distinct", "missing"]
OF_ROWS = ("rows", "score", "share")  # these take no column
ONE_CELL = ("min", "max", "median", "quantile")  # these are, or may be, the value of one cell
COUNTS = ("rows", "sum", "distinct")  # these are 0 where there are no rows


class Figure(NamedTuple):
    value: float | None
    rounding: float = 0  # how far adding the doubles in another order could move it
    weight: int = 0  # how many rows it is of
    passed_over: int = 0  # how many cells were no number
    is_date: bool = False
    sensitive: bool = False
    spread: tuple[Array, Array] | None = None  # for a quantile, the numbers and their counts


class Measurement(NamedTuple):
    name: Name
    of: str | None
    by: str | None
    when: str | None
    where: str | None
    at: float
    of_dates: bool

    def take(self, table: WholeTable) -> dict[Group, Figure]:
        if self.name == "rows" and not (self.when or self.by):
            return {WHOLE: Figure(table.rows)}
        columns = [*filter(None, [self.of, self.by]), *table.columns_in([*filter(None, [self.when, self.where])])]
        if self.name != "distinct":
            return figures.merged(table.summaries(columns, self._summarise), self._merge)
        # Rows with no key are not shuffled, so the groups that have only those must be found apart.
        rows = self._replace(name="rows", of=None).take(table) if self.by else {}
        counts = table.by_key(columns, self._key, self._count_keys)
        return figures.merged([dict.fromkeys(rows, Figure(0)), *counts], self._merge)

    def _key(self, context: Context) -> Key:
        carried = [context.column(self.by)] if self.by else None
        return Key([context.column(str(self.of))], rows_where(context, self.when), carried)

    def _count_keys(self, key: Key) -> dict[Group, Figure]:
        (column,), by = key.columns, key.carried[0] if key.carried else None
        if by is None and key.among is None:
            return {WHOLE: Figure(keys.count_distinct(column, ~column.values.missing))}
        identities, groups = keys.identities(column.values), figures.cells_by_group(column, by, key.among)
        rises = (np.diff(np.sort(identities[cells.codes]), prepend=keys.MISSING) for cells in groups.values())
        return {group: Figure(int(np.count_nonzero(rise))) for group, rise in zip(groups, rises, strict=True)}

    def _summarise(self, context: Context) -> dict[Group, Figure]:
        if self.of:
            column = context.column(self.of)
        else:  # a flag for the rows that meet the condition stands in for the column
            met = rows_where(context, self.where)
            column = Column.flag("", arrays.pack(np.ones(context.rows, np.bool_) if met is None else met), context.rows)
        by = context.column(self.by) if self.by else None
        groups = figures.cells_by_group(column, by, rows_where(context, self.when))
        missing = column.values.missing
        if self.name == "missing":
            return {group: self._of_numbers(missing[cells.codes], cells.counts) for group, cells in groups.items()}
        values = column.dated if self.of_dates else column.measured
        valid = clock.is_day(values.numbers) if self.of_dates else is_number(column)
        is_date = column.is_date(values)

        def of_group(cells: Cells) -> Figure:
            held = valid[cells.codes]
            figure = self._of_numbers(values.numbers[cells.codes[held]], cells.counts[held])
            passed_over = int(cells.counts.sum(where=~held & ~missing[cells.codes], dtype=np.int64))
            return figure._replace(passed_over=passed_over, is_date=is_date, sensitive=column.sensitive)

        return {group: of_group(cells) for group, cells in groups.items()}

    def _of_numbers(self, numbers: Array, counts: Array) -> Figure:
        weight = int(counts.sum(dtype=np.int64))
        if self.name in ("median", "quantile"):
            return Figure(None, weight=weight, spread=(numbers, counts))
        if self.name in ("min", "max"):
            return Figure(float(getattr(numbers, self.name)()) if weight else None, weight=weight)
        terms = np.multiply(numbers, counts, dtype=np.float64)
        return Figure(float(terms.sum()), float(np.abs(terms).sum()) * 2.0**-51, weight)

    def _merge(self, parts: list[Figure]) -> Figure:
        weight, values = sum(part.weight for part in parts), [part.value for part in parts if part.value is not None]
        whole = parts[0]._replace(value=None, passed_over=sum(part.passed_over for part in parts), spread=None)
        whole = whole._replace(sensitive=any(part.sensitive for part in parts))
        if not weight and self.name not in COUNTS:
            return whole
        if self.name in ("median", "quantile"):
            numbers, counts = map(np.concatenate, zip(*(part.spread for part in parts if part.spread), strict=True))
            value = figures.quantile(numbers, counts, self.at)
            return whole._replace(value=value, rounding=abs(value) * 2.0**-50)
        if self.name in ("min", "max"):
            return whole._replace(value=(min if self.name == "min" else max)(values))
        divisor = 1 if self.name in COUNTS else weight
        rounding = sum(part.rounding for part in parts) * len(parts).bit_length() / divisor
        return whole._replace(value=sum(values) / divisor, rounding=rounding if self.name in ("sum", "mean") else 0)
