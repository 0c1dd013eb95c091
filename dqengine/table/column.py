"""Columns and tables."""

import enum
import itertools
import threading
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dqengine import memory, parallel
from dqengine.errors import counted, unknown
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Bits, Block, Blocks, Chained, Codes, Plain, Selected
from dqengine.table.values import DATE, DECIMALS, Held, Joined, Values
from dqkernels import records

HIDDEN = "(sensitive)"
_SHOWN_LENGTH = 200


def shortened(text: str | None) -> str | None:
    return text if text is None or len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


class Origin(enum.Enum):
    """What becomes of text that spells a number or a date."""

    TYPED = enum.auto()  # nothing: the source has said what each value is
    CELLS = enum.auto()  # it is a dual, as when Qlik loads a CSV file
    STRINGS = enum.auto()  # it stays text, but a rule that needs a number or a date parses it


@dataclass(eq=False)
class Column:
    name: str
    values: Values
    codes: Codes
    origin: Origin = Origin.TYPED
    declared: str | None = None
    comment: str = ""
    tags: tuple[str, ...] | None = None  # None: work them out from the values
    arrow: pa.ChunkedArray | None = None  # a frame's own column
    own_texts: arrays.Texts | None = None  # the same for a Parquet file's strings, by value
    # `values` is what keys and expressions see. Where they differ from it, these are what the others see:
    parsed: Values | None = None  # rules that need a number or a date
    stored: Values | None = None  # the outputs
    known_counts: Array | None = None
    votes: Array | None = None  # the counts in the whole table, where this is one file of it
    sensitive: bool = False  # its values stay out of messages and reports

    @classmethod
    def flag(cls, name: str, bitmap: Array, rows: int) -> "Column":
        ones = arrays.count_bits(bitmap)
        values = Held(np.array([0.0, 1.0]), pa.array(["0", "1"], arrays.TEXT))
        return cls(name, values, Bits(bitmap, rows), known_counts=np.array([rows - ones, ones], np.int32))

    @classmethod
    def appended(cls, parts: Sequence["Column"]) -> "Column":
        """The parts' rows, one after the other."""
        first = parts[0]
        if len(parts) == 1:
            return first
        shifts = [0, *itertools.accumulate(part.values.size for part in parts)]
        values, codes = Joined([part.values for part in parts]), Chained([part.codes for part in parts], shifts)
        tags = first.tags if all(part.tags == first.tags for part in parts) else None
        return cls(
            first.name, values, codes, comment=first.comment, tags=tags, sensitive=any(p.sensitive for p in parts)
        )

    @property
    def rows(self) -> int:
        return self.codes.rows

    @property
    def is_plain(self) -> bool:
        """Whether the values are the rows."""
        return isinstance(self.codes, Plain) and self.codes.first == 0 and self.rows == self.values.size

    @property
    def measured(self) -> Values:
        return self.parsed or self.values

    @property
    def written(self) -> Values:
        return self.stored or self.values

    @property
    def counts(self) -> Array:
        """How many rows hold each value."""
        if self.known_counts is None:
            count_rows([self])
        assert self.known_counts is not None
        return self.known_counts

    def count_afresh(self, among: Mask | None = None) -> Array:
        """Counts that the caller may change; with `among`, of those rows alone."""
        tally = Tally(self)
        parallel.drain(lambda block: tally.add(block, among), Blocks(self.rows))
        return tally.counts

    def rows_with(self, values: Mask) -> int:
        return int(self.counts.sum(where=values, dtype=np.int64)) if values.any() else 0

    def votes_for(self, values: Mask) -> int:
        return self.rows_with(values) if self.votes is None else int(self.votes.sum(where=values))

    def holds(self, values: Mask) -> bool:
        """Whether any row holds one of these values."""
        return self.rows_with(values) > 0

    def read(self, block: Block) -> Array:
        return block.remember(id(self.codes), lambda: self.codes.read(block))

    def gather(self, by_value: Array, block: Block) -> Array:
        """Spread what is known of each value over the block's rows."""
        if self.is_plain:
            return by_value[block.start : block.stop]
        return arrays.gather(by_value, self.read(block))

    def by_row(self, by_value: Array) -> Array:
        """The same for every row."""
        return arrays.computed(lambda part: self.gather(by_value, Block(part.start, part.stop)), self.rows)

    def row_codes(self) -> Array:
        return arrays.computed(lambda part: self.codes.read(Block(part.start, part.stop)), self.rows)

    def quoted(self, text: object) -> str:
        """One of its values, for a message."""
        return HIDDEN if self.sensitive else f'"{str(text)[:60]}"'

    def shown(self, codes: Array) -> list[str | None]:
        """Some of its values, for a report."""
        if self.sensitive:
            return [HIDDEN] * len(codes)
        return list(map(shortened, self.values.take(codes).spellings.to_pylist()))

    def select(self, rows: Array) -> "Column":
        """These rows of it, given in rising order."""
        arrow = None if self.arrow is None else arrays.taken(self.arrow, rows)
        return replace(self, codes=Selected(self.codes, rows), arrow=arrow, known_counts=None)

    def is_date(self, values: Values | None = None) -> bool:
        """By declaration, by format, or because more rows are spelled as dates than as other numbers."""
        values = values or self.values
        if self.declared:
            return self.declared in ("date", "timestamp")
        if values.format.is_date:
            return True
        if not values.shown_traits & DATE:
            return False
        dates = values.shows(DATE)
        others = values.has_number & values.has_text & ~dates
        return not others.any() or self.votes_for(dates) > self.votes_for(others)

    def is_integer(self) -> bool:
        """By declaration, or because its numbers are whole and neither a spelling nor the format shows decimals."""
        if self.declared in ("integer", "number"):
            return self.declared == "integer"
        values = self.values
        return not values.format.shows_decimals and not values.shown_traits & DECIMALS and values.extent[2]


class Tally:
    """Counts a column's codes, from any thread."""

    def __init__(self, column: Column) -> None:
        with memory.for_lookups(2 * column.values.size < column.rows):
            self.column, self.counts, self._lock = column, np.zeros(column.values.size, np.int32), threading.Lock()

    def add(self, block: Block, among: Mask | None = None) -> None:
        codes = block.recall(id(self.column.codes))
        codes = self.column.codes.read(block) if codes is None else codes  # not kept: there may be hundreds
        codes = codes if among is None else codes[among[block.start : block.stop]]
        with self._lock:
            records.tally(codes, self.counts)


def count_rows(columns: Iterable[Column]) -> None:
    """Fill in the columns' counts, in one pass over the rows."""
    tallies: list[Tally] = []

    def add(block: Block) -> None:
        for tally in tallies:
            tally.add(block)

    for column in columns:
        if column.known_counts is None and column.is_plain:
            column.known_counts = np.broadcast_to(np.int32(1), column.rows)
        elif column.known_counts is None:
            tallies.append(Tally(column))
    if tallies:
        parallel.drain(add, Blocks(tallies[0].column.rows, 2 * len(tallies)))
    for tally in tallies:
        tally.column.known_counts = tally.counts


@dataclass
class Malformed:
    """Rows with too few or too many cells."""

    rows: Array
    lines: Array
    extra_cells: arrays.Texts

    def note(self) -> str:
        return f"{counted(len(self.rows), 'row')} with too few or too many cells, first on line {self.lines[0]}"


@dataclass(eq=False)
class Table:
    rows: int
    columns: dict[str, Column]
    comment: str = ""
    tags: tuple[str, ...] = ()
    lineage: tuple[tuple[str, str], ...] = ()  # discriminator and statement
    notes: list[str] = field(default_factory=list)
    malformed: Malformed | None = None

    @property
    def grain(self) -> int:
        """How many rows come at a time. A table of many small QVDs is worked a file at a time."""
        parts = [len(c.values.parts) for c in self.columns.values() if isinstance(c.values, Joined)]
        return self.rows // max(parts, default=1)

    def select(self, rows: Array) -> "Table":
        """These rows of it, given in rising order."""
        odd = self.malformed
        if odd and (kept := np.isin(odd.rows, rows)).any():
            odd = Malformed(np.searchsorted(rows, odd.rows[kept]), odd.lines[kept], odd.extra_cells.filter(kept))
        else:
            odd = None
        columns = {name: column.select(rows) for name, column in self.columns.items()}
        return replace(self, rows=len(rows), columns=columns, malformed=odd)

    def split(self, bitmap: Array) -> tuple["Table", "Table"]:
        """The rows that the bitmap leaves, and those that it marks."""
        marked = arrays.unpack(bitmap, self.rows)
        left, taken = self.select(np.flatnonzero(~marked)), self.select(np.flatnonzero(marked))
        count_rows(self.columns.values())
        count_rows(taken.columns.values())
        for name, column in self.columns.items():
            left.columns[name].known_counts = column.counts - taken.columns[name].counts
        return left, taken


def find_name(name: str, names: Collection[str]) -> str:
    """The column that a name means: itself, or the only one that differs by letter case or spaces."""
    if name in names:
        return name
    alike = [candidate for candidate in names if folded(candidate) == folded(name)]
    if len(alike) > 1:
        raise LookupError(f'column "{name}" could be "{alike[0]}" or "{alike[1]}"; spell it exactly')
    if not alike:
        raise LookupError(unknown("column", name, names))
    return alike[0]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
