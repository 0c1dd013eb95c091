"""Reads one partition of a watched table, in two passes whose results can be merged with those of other partitions.

`count_days` reads only the date column. From the counts, a `Request` picks the few periods that are needed, and
`extract` reads their rows alone.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dqengine.checks.watch.periods import Calendar
from dqengine.redaction import redacted
from dqengine.runtime import parallel
from dqengine.table import arrays, clock
from dqengine.table.arrays import Array, Texts
from dqengine.table.codes import Block, Blocks, Interleaved
from dqengine.table.column import Column
from dqengine.table.sweep import Sweep
from dqengine.table.values import CODE
from dqkernels import hashing, records, watching

LEADING_ZERO = 1 << 7  # a bit of a cell's shape, beside the kernel's
_MOST_LABELS, _LABEL_LENGTH = 400, 60
_NO_FLOATS = np.empty(0)


@dataclass
class Days:
    """How many rows a column has for each day."""

    rows: Counter[int] = field(default_factory=Counter)
    undated: int = 0

    @classmethod
    def of(cls, rows: Mapping[int, int]) -> "Days":
        return cls(Counter(rows))

    def by_period(self, calendar: Calendar) -> dict[int, int]:
        """In rising order."""
        days, rows = sorted(self.rows), Counter[int]()
        for period, day in zip(calendar.of_days(np.array(days, np.int64)).tolist(), days, strict=True):
            rows[period] += self.rows[day]
        return rows

    def add(self, other: "Days") -> None:
        self.rows.update(other.rows)
        self.undated += other.undated


def count_days(column: Column) -> Days:
    numbers, counts, found = column.dated.numbers, column.counts, Counter[int]()

    def of_slice(part: slice) -> dict[int, int]:
        held = clock.is_day(numbers[part]) & (counts[part] > 0)
        days = np.floor(numbers[part][held]).astype(np.int64)
        first = int(days.min()) if len(days) else 0
        rows = np.bincount(days - first, counts[part][held])
        present = np.flatnonzero(rows)
        return dict(zip((present + first).tolist(), rows[present].astype(int).tolist(), strict=True))

    for some in parallel.ordered(of_slice, arrays.slices(len(numbers))):
        found.update(some)
    return Days(found, column.rows - found.total())


@dataclass(frozen=True)
class Request:
    """The periods to read. Each array has an item for each of them."""

    by: str | None  # without a date column, all rows are in the one period
    calendar: Calendar
    periods: Array  # in rising order
    totalled: Array  # whether every row of it is added up
    sampled: Array  # the share of its rows that are described
    reads_spellings: bool  # whether to look at how numbers are spelled, which is slow in a long table


@dataclass
class Cells:
    """A column's cells in the sampled rows, and its totals."""

    keys: Array  # the number, or the hash of the text, or NaN if the cell is missing
    shapes: Array  # the kernel's shape of a text, LEADING_ZERO, or 0 for any other number
    totals: Array  # a row of the kernel's totals for each period
    labels: dict[float, str]  # the commonest texts by their hashes, unless the column is sensitive
    is_date: bool
    sensitive: bool


@dataclass
class Extract:
    """Periods are given here by their places in the request."""

    sampled: Array  # the period of each sampled row
    totalled: Array  # the period of each row that was added up
    hashes: Array  # the hash of each of those rows
    columns: dict[str, Cells]

    @classmethod
    def merged(cls, parts: Sequence["Extract"]) -> "Extract":
        if len(parts) == 1:
            return parts[0]
        columns = {}
        for name in parts[0].columns:
            cells = [part.columns[name] for part in parts]
            columns[name] = Cells(
                np.concatenate([some.keys for some in cells]),
                np.concatenate([some.shapes for some in cells]),
                np.sum([some.totals for some in cells], axis=0),
                {key: label for some in cells for key, label in some.labels.items()},
                any(some.is_date for some in cells),
                any(some.sensitive for some in cells),
            )
        rows = (
            np.concatenate(field) for field in zip(*((p.sampled, p.totalled, p.hashes) for p in parts), strict=True)
        )
        return cls(next(rows), next(rows), next(rows), columns)


class _Lookup:
    """What the kernels need to know of a column's values."""

    def __init__(self, column: Column, request: Request) -> None:
        values = column.dated if column.name == request.by else column.values
        self.column, self.values = column, values
        values.numbers_expected = True
        self.numbers = np.ascontiguousarray(values.numbers) if values.has_number.any() else _NO_FLOATS
        self.hashes = _hashes(values.texts, values.text_only & ~values.missing) if values.has_words else _NO_FLOATS
        self.is_date = column.name == request.by or (len(self.numbers) > 0 and column.is_date())
        self.traits = values.traits if request.reads_spellings and len(self.numbers) else None

    def describe(self, codes: Array, totals: Array) -> Cells:
        keys = arrays.gather(self.numbers, codes) + 0.0 if len(self.numbers) else np.full(len(codes), np.nan)
        shapes, labels = np.zeros(len(codes), np.int32), {}
        if self.traits is not None:
            shapes[(self.traits[codes] & CODE) != 0] = LEADING_ZERO
        if len(self.hashes):
            hashes = arrays.gather(self.hashes, codes)
            words = np.flatnonzero(hashes == hashes)
            found = np.empty(len(words), np.int32)
            watching.shape_texts(codes[words], *arrays.buffers(self.values.texts), found)
            keys[words], shapes[words] = hashes[words], found
            labels = {} if self.column.sensitive else self._labels(codes[words])
        return Cells(keys, shapes, totals.reshape(-1, watching.TOTALS), labels, self.is_date, self.column.sensitive)

    def _labels(self, codes: Array) -> dict[float, str]:
        distinct, counts = np.unique(codes, return_counts=True)
        common = distinct[np.argsort(-counts.astype(np.int32), kind="stable")[:_MOST_LABELS]]
        texts = self.values.texts.take(common).to_pylist()
        return {
            key: redacted(text)[:_LABEL_LENGTH] for key, text in zip(self.hashes[common].tolist(), texts, strict=True)
        }


def _hashes(texts: Texts, wanted: Array) -> Array:
    hashes, (offsets, heap) = np.empty(len(texts)), arrays.buffers(texts)
    parallel.in_slices(
        lambda part: hashing.hash_texts(offsets[part.start :], heap, wanted[part].view(np.uint8), 0, hashes[part]),
        len(texts),
    )
    return hashes


def extract(request: Request, columns: Mapping[str, Column]) -> Extract:
    lookups = parallel.each(lambda column: _Lookup(column, request), columns.values())
    dates = columns[request.by] if request.by else None
    places = _places(dates.dated.numbers, request) if dates else None
    sweep = Sweep((), (), {dates: arrays.pack(places >= 0)}) if dates and places is not None else None
    size = watching.TOTALS * len(request.periods)

    def read(block: Block) -> tuple[Array, Array, Array, list[Array], Array]:
        if sweep and places is not None:
            (found,) = sweep.add(block)
            rows, periods = found.rows, arrays.gather(places, found.codes)
        else:
            rows, periods = np.arange(block.size), np.zeros(block.size, np.int32)
        # The seed is fixed, so that a rerun samples the same rows.
        sampled = np.random.default_rng(block.start).random(len(rows)) < request.sampled[periods]
        totalled = request.totalled[periods]
        if not (needed := sampled | totalled).all():
            rows, periods, sampled, totalled = rows[needed], periods[needed], sampled[needed], totalled[needed]
        chosen, added = np.flatnonzero(sampled), slice(None) if totalled.all() else np.flatnonzero(totalled)
        added_periods = periods[added]
        hashes, totals, samples = np.zeros(len(added_periods), np.int64), np.zeros((len(lookups), size)), []
        for lookup, own in zip(lookups, totals, strict=True):
            codes = _codes_at(lookup.column, rows, block) if len(rows) else arrays.NO_INTS
            hides = lookup.column.sensitive
            watching.add_up(codes[added], added_periods, lookup.numbers, lookup.hashes, hides, own, hashes)
            samples.append(codes[chosen])
        return periods[chosen], added_periods, hashes, samples, totals

    # It begins with what no rows give, since a partition may have none.
    none = np.empty(0, np.int32)
    kept, totals = [[none, none, arrays.NO_INTS, [arrays.NO_INTS] * len(lookups)]], np.zeros((len(lookups), size))
    blocks = Blocks(lookups[0].column.rows, 2 * len(lookups))
    for *found, more in parallel.ordered(read, blocks):
        kept.append(found)
        totals += more
    sampled, totalled, hashes, samples = zip(*kept, strict=True)
    jobs = [
        functools.partial(lookup.describe, np.concatenate(codes), own)
        for lookup, codes, own in zip(lookups, zip(*samples, strict=True), totals, strict=True)
    ]
    cells = dict(zip(columns, parallel.each(lambda job: job(), jobs), strict=True))
    return Extract(np.concatenate(sampled), np.concatenate(totalled), np.concatenate(hashes), cells)


def _codes_at(column: Column, rows: Array, block: Block) -> Array:
    """The codes of some of a block's rows, counted from its start. Records that it has read are not read again."""
    stored = column.codes
    if not isinstance(stored, Interleaved):
        return stored.at(rows + block.start, block)

    def choose() -> Array:
        chosen = np.empty(len(rows) * stored.stride // 8, np.uint8)
        records.choose(stored.records(block), stored.stride // 8, rows, chosen)
        return chosen

    codes = np.empty(len(rows), np.int64)
    stored.note(*records.unpack(block.remember((stored.home, "chosen"), choose), stored.stride, *stored.layout, codes))
    return codes


def _places(numbers: Array, request: Request) -> Array:
    """The place of each date's period in the request, or -1."""

    def of_slice(part: slice) -> Array:
        known = clock.is_day(numbers[part])
        periods = request.calendar.of_days(np.floor(np.where(known, numbers[part], 0)).astype(np.int64))
        places = np.searchsorted(request.periods, periods).clip(max=len(request.periods) - 1)
        return np.where(known & (request.periods[places] == periods), places, -1).astype(np.int32)

    return arrays.computed(of_slice, len(numbers))
