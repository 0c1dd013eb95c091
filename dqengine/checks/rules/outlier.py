"""Numbers that lie far from the rest of their column."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dqengine.checks.check import Context, Read
from dqengine.checks.options import Text
from dqengine.checks.rule import SKIP, Judge, RuleContext, TableRule, by_value, rows_where
from dqengine.checks.rules.numeric import is_number
from dqengine.errors import counted
from dqengine.runtime import parallel
from dqengine.runtime.models import Field
from dqengine.table import arrays, display, sorting
from dqengine.table.arrays import Array
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqkernels import grouping

REACH = 2.5
FEWEST = 5  # numbers, below which none can be called unusual
_MOST_BINS = 1 << 14


class Histogram(NamedTuple):
    """A column's numbers, each without as many of its last bits as it takes to leave few distinct ones.

    The histograms of a table's parts merge into exactly the histogram of the whole.
    """

    numbers: Array  # rising
    rows: Array
    dropped_bits: int = 0

    @classmethod
    def of(cls, numbers: Array, rows: Array) -> "Histogram":
        if len(numbers) <= _MOST_BINS:
            held = np.isfinite(numbers) & (rows > 0)
            return cls.merged([cls(numbers[held], rows[held])])

        def of_stretch(start: int, stop: int, bits: int = 0) -> Histogram:
            left, counts = np.ascontiguousarray(numbers[start:stop]), rows[start:stop].astype(np.int64)
            found = cls(left[:0], counts[:0], bits)
            while len(left):  # a full table shows that more bits must be dropped
                bins, totals = np.empty(8 * _MOST_BINS), np.zeros(8 * _MOST_BINS, np.int64)
                taken, held = grouping.add_to_bins(left, counts, found.dropped_bits, bins, totals), totals > 0
                found = cls.merged([found, cls(bins[held], totals[held])])
                left, counts = left[taken:], counts[taken:]
            return found

        # The whole will drop at least as many bits as its first numbers, so the other stretches start from there.
        first, step = of_stretch(0, 2 * _MOST_BINS), 8 * arrays.STEP
        starts = range(2 * _MOST_BINS, len(numbers), step)
        return cls.merged([first, *parallel.each(lambda at: of_stretch(at, at + step, first.dropped_bits), starts)])

    @classmethod
    def merged(cls, parts: Sequence["Histogram"]) -> "Histogram":
        numbers, rows = np.concatenate([p.numbers for p in parts]), np.concatenate([p.rows for p in parts])
        bits = max(part.dropped_bits for part in parts)
        order = np.argsort(numbers)
        numbers, rows = numbers[order], rows[order].astype(np.int64)

        def is_enough(bits: int) -> bool:
            cut = _cut(numbers, bits)
            return int(np.count_nonzero(cut[1:] != cut[:-1])) < _MOST_BINS

        if not is_enough(bits):  # dropping more never leaves more numbers, so the fewest can be found by halving
            bits = bisect.bisect_left(range(64), True, bits + 1, key=is_enough)
        numbers, sizes = sorting.with_counts(_cut(numbers, bits))
        return cls(numbers, np.add.reduceat(rows, np.cumsum(sizes) - sizes), bits)

    def fences(self, reach: float = REACH) -> tuple[float, float] | None:
        """The least and the greatest number that is no outlier.

        The step from the median to the outer tenth is taken `reach` more times. Away from zero the step is a ratio of
        sizes, which leaves room for the long tail of skewed amounts. Towards zero it is a difference.
        """
        if (rows := int(self.rows.sum())) < FEWEST:
            return None
        reach *= 1 + 8 / rows  # the tenths of a few numbers are uncertain
        low, middle, high = _tenths(self.numbers, self.rows)
        if not len(order := np.argsort(np.abs(self.numbers))[int(0 in self.numbers) :]):
            return 0.0, 0.0
        _, size, large = _tenths(np.abs(self.numbers[order]), self.rows[order])
        with np.errstate(over="ignore"):
            # Where most numbers are the same there is no step to take, and a factor of ten stands in for it.
            farthest = large * ((large / size) ** reach if large > size else 10)
            least = low - reach * (middle - low) if low < middle else low / 10
            greatest = high + reach * (high - middle) if high > middle else high / 10
        return float(least if least > 0 else -farthest), float(greatest if greatest < 0 else farthest)


def _cut(numbers: Array, bits: int) -> Array:
    return (numbers.view(np.int64) >> bits << bits).view(np.float64) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _tenths(numbers: Array, rows: Array) -> Array:
    """The numbers a tenth, a half and nine tenths of the way up. The outer two are rounded inwards."""
    last = int(rows.sum()) - 1
    return numbers[np.searchsorted(np.cumsum(rows), [-(-last // 10), last // 2, 9 * last // 10], "right")]


class Outlier(TableRule):
    kind = "outlier"
    usual_dimension = "accuracy"

    outlier: Text
    reach: float = Field(REACH, gt=0, le=100)

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.outlier, Need.NUMBER)]

    def summarise(self, context: Context) -> Histogram:
        column, among = context.column(self.outlier), rows_where(context, self.when)
        rows = column.counts if among is None else column.count_afresh(among)
        return Histogram.of(column.measured.numbers, rows * is_number(column))

    def merge(self, summaries: Sequence[Histogram]) -> Histogram:
        return Histogram.merged(summaries)

    def judge(self, context: RuleContext) -> Judge:
        column, histogram = context.column(self.outlier), context.found()
        values, valid, fences = column.measured, is_number(column), histogram.fences(self.reach)
        low, high = fences or (-np.inf, np.inf)
        numbers, missing = values.numbers, column.values.missing

        def of_slice(part: slice) -> Array:
            return self.verdicts(~(valid[part] & (numbers[part] >= low) & (numbers[part] <= high)), missing[part])

        judge = by_value(column, verdicts := arrays.computed(of_slice, len(numbers)))
        if fences is None:
            verdicts[valid] = SKIP
            judge.notes.append(f"{counted(int(histogram.rows.sum()), 'number')} cannot show what is usual")
        elif not column.sensitive:
            judge.notes.append(f"the usual range is {' to '.join(_shown(np.array(fences), column))}")
        return judge

    def requirement(self) -> str:
        return f"{self.outlier} is not far from the rest of its column"


def _shown(fences: Array, column: Column) -> list[str]:
    if column.is_date(column.measured):
        return display.show(np.floor(fences), display.DATE).to_pylist()
    return [f"{fence:,.6g}" if abs(fence) < 1e5 or abs(fence) > 1e15 else f"{fence:,.0f}" for fence in fences]
