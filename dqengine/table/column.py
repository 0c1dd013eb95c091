"""Columns and tables."""

import enum
import itertools
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dqengine.errors import Quoting, counted
from dqengine.redaction import redacted
from dqengine.runtime import parallel
from dqengine.runtime.parallel import once
from dqengine.table import arrays, compact_dates
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Bits, Block, Blocks, Chained, Codes, Plain, Selected
from dqengine.table.sweep import Sweep
from dqengine.table.tallies import Tally
from dqengine.table.values import CODE, DATE, DECIMALS, Held, Joined, Values

HIDDEN = "(sensitive)"
_SHOWN_LENGTH = 200


def shortened(text: str | None) -> str | None:
    """A cell as a report shows it."""
    text = text and redacted(text)
    return text if text is None or len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


class Content(enum.Enum):
    """What a source gives, which decides what becomes of a text that spells a number or a date."""

    TYPED = enum.auto()  # it stays text, because the source has said what each value is
    CELLS = enum.auto()  # it becomes a dual, as when Qlik loads a CSV file
    STRINGS = enum.auto()  # it stays text, but a rule that needs a number or a date parses it


@dataclass(eq=False)
class Column:
    name: str
    values: Values
    codes: Codes
    content: Content = Content.TYPED
    declared: str | None = None
    comment: str = ""
    tags: tuple[str, ...] | None = None  # None: work them out from the values
    hints: frozenset[str] = frozenset()  # the tags in which a QVD keeps what its symbols cannot say
    arrow: pa.ChunkedArray | None = None  # a frame's own column
    own_texts: arrays.Texts | None = None  # for each value, a Parquet file's own string or a database's own text
    # Keys and expressions see `values`. The next two are set only where others must see something different.
    parsed: Values | None = None  # for the rules that need a number or a date
    stored: Values | None = None  # for the outputs
    known_counts: Array | None = None
    unused: list[int] | None = None  # the values that no row holds, if that is known without the counts
    may_be_in_order: bool = False  # whether its codes were probably given out in order of appearance
    votes: Array | None = None  # the counts in the whole table, if this column is of only one of its files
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
        tags = agreed_tags([part.tags for part in parts])
        return cls(
            first.name, values, codes, comment=first.comment, tags=tags, sensitive=any(p.sensitive for p in parts)
        )

    @property
    def rows(self) -> int:
        return self.codes.rows

    @property
    def is_plain(self) -> bool:
        """Whether row n holds value n, so that the codes need not be read."""
        return isinstance(self.codes, Plain) and self.codes.first == 0 and self.rows == self.values.size

    @property
    def measured(self) -> Values:
        return self.parsed or self.values

    @once
    def dated(self) -> Values:
        """What a rule that needs a date sees. Numbers such as 20260131 become the days that they spell."""
        return compact_dates.as_dates(self.measured, self.votes_for)

    @property
    def written(self) -> Values:
        return self.stored or self.values

    @property
    def counts(self) -> Array:
        """How many rows hold each value. The integers may be of one byte."""
        count_rows([self])
        return np.broadcast_to(np.int32(1), self.rows) if self.known_counts is None else self.known_counts

    @property
    def held(self) -> Mask:
        """A new mask of the values that any row holds."""
        count_rows((), [self])
        if self.unused is None:
            return self.counts > 0
        held = np.ones(self.values.size, np.bool_)
        held[self.unused] = False
        return held

    def count_afresh(self, among: Mask | None = None) -> Array:
        """Count each value's rows into a new array. With `among`, only those rows are counted."""
        tally = Tally(self.values.size, self.rows)

        def add(block: Block) -> None:
            codes = self.codes.read(block)
            tally.add(codes if among is None else codes[among[block.start : block.stop]])

        parallel.drain(add, Blocks(self.rows))
        return tally.total()

    def rows_with(self, values: Mask) -> int:
        return int(self.counts.sum(where=values, dtype=np.int64)) if values.any() else 0

    def votes_for(self, values: Mask) -> int:
        return self.rows_with(values) if self.votes is None else int(self.votes.sum(where=values))

    def holds(self, values: Mask) -> bool:
        """Whether any row holds one of these values."""
        return bool(values.any() and (values & self.held).any())

    def read(self, block: Block) -> Array:
        return block.remember(id(self.codes), lambda: self.codes.read(block))

    def gather(self, by_value: Array, block: Block) -> Array:
        """Spread what is known of each value over the block's rows."""
        if self.is_plain:
            return by_value[block.start : block.stop]
        return arrays.gather(by_value, self.read(block))

    def by_row(self, by_value: Array) -> Array:
        """Spread what is known of each value over all the rows."""
        return arrays.computed(lambda part: self.gather(by_value, Block(part.start, part.stop)), self.rows)

    def row_codes(self) -> Array:
        return arrays.computed(lambda part: self.codes.read(Block(part.start, part.stop)), self.rows)

    def quoted(self, text: object) -> Quoting:
        """One of its values, for a message. Join it to the rest with +, so that alerts and logs can leave it out."""
        return Quoting(HIDDEN if self.sensitive else f'"{redacted(str(text))[:60]}"', "a value")

    def shown(self, codes: Array) -> list[str | None]:
        """Some of its values, for a report."""
        if self.sensitive:
            return [HIDDEN] * len(codes)
        return list(map(shortened, self.values.take(codes).spellings.to_pylist()))

    def select(self, rows: Array) -> "Column":
        """These rows of it, given in rising order."""
        arrow = None if self.arrow is None else arrays.taken(self.arrow, rows)
        return replace(
            self, codes=Selected(self.codes, rows), arrow=arrow, known_counts=None, unused=None, may_be_in_order=False
        )

    def is_date(self, values: Values | None = None) -> bool:
        """Whether it is declared or formatted as dates, or more rows are spelled as dates than as other numbers."""
        values = values or self.values
        if self.declared:
            return self.declared in ("date", "timestamp")
        if values.format.is_date:
            return True
        if not values.has_dates:
            return False
        dates = values.shows(DATE)
        others = values.has_number & values.has_text & ~dates
        return not others.any() or self.votes_for(dates) > self.votes_for(others)

    def has_codes(self) -> bool:
        """Whether its numbers would lose their meaning without their spelling, as 05021 and +4912345 would."""
        values = self.values
        if not values.spelled_freely or not values.has_text.any():
            return False
        starts = arrays.first_bytes(values.texts)
        if values.may_be_padded and (values.shows(CODE) & (starts == ord("0"))).any():
            return True
        if not (plus := values.has_number & values.has_text & (starts == ord("+"))).any():
            return False
        amounts = (values.numbers < 0) | values.shows(DECIMALS)
        if (phones := plus & values.shows(CODE)).any():
            return self.votes_for(phones) >= self.votes_for(amounts)
        return not amounts.any() and np.array_equal(plus, values.has_number)  # dialling codes, such as +49

    def is_integer(self) -> bool:
        """Whether it is declared an integer, or its numbers are whole and no spelling or format shows decimals."""
        if self.declared in ("integer", "number"):
            return self.declared == "integer"
        values = self.values
        return not values.format.shows_decimals and values.extent[2] and not values.shown_traits & DECIMALS


def agreed_tags(each: Sequence[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """The tags of a column's parts if all have the same, and otherwise None, so that they are worked out anew."""
    return each[0] if len(set(each)) == 1 else None


def count_rows(counted: Collection[Column], seen: Collection[Column] = ()) -> None:
    """Work out `counts` for the counted columns and `held` for the seen ones, in as few passes as possible."""
    while (sweep := Sweep(counted, seen)).columns:
        parallel.drain(sweep.add, Blocks(sweep.columns[0].rows, 2 * len(sweep.columns)))
        sweep.finish()


@dataclass
class Malformed:
    """Rows whose cells cannot be trusted to be in their columns."""

    rows: Array
    lines: Array
    extra_cells: arrays.Texts

    def note(self) -> str:
        return f"{counted(len(self.rows), 'malformed row')}, first on line {self.lines[0]}"


@dataclass(eq=False)
class Table:
    rows: int
    columns: dict[str, Column]
    comment: str = ""
    tags: tuple[str, ...] = ()
    lineage: tuple[tuple[str, str], ...] = ()  # discriminator and statement
    notes: list[str] = field(default_factory=list)
    malformed: Malformed | None = None
    parts: int = 1  # how many files each pass over it opens

    @property
    def grain(self) -> int:
        """The average number of rows in one of its files."""
        return self.rows // self.parts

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
        """Two tables: the rows that the bitmap does not mark, and the rows that it marks."""
        marked = arrays.unpack(bitmap, self.rows)
        left, taken = self.select(np.flatnonzero(~marked)), self.select(np.flatnonzero(marked))
        count_rows(self.columns.values())
        count_rows(taken.columns.values())
        for name, column in self.columns.items():
            left.columns[name].known_counts = column.counts - taken.columns[name].counts
        return left, taken


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
