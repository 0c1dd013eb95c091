"""The top rows of a file, from which its layout is worked out."""

import contextlib
import enum
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dqengine.errors import FileError
from dqengine.io.csv.rows import Dialect, Splitter
from dqengine.io.csv.text import Chunked, pieces_of
from dqengine.io.qvd.header import MAX_FIELDS
from dqkernels.delimited import CELLS, FILLED

BYTES = 1 << 16
_TOP_ROWS, _TOP_COMMENTS = 100, 5000  # how far down a header is looked for
_TYPED_ROWS = 30  # how many rows show what a column holds
_LONGEST_ROW = 4 << 20  # under the wrong delimiter, an open quote would make one row of the whole file


class Kind(enum.Enum):
    """What a cell looks like. This only steers the layout; values get their meaning from the whole column."""

    NOTHING = r"[-–—?.]?|#?n/?a|nan|\\n|[(<\[]?(?:null|none|nil|missing|unknown|blank|empty)[)>\]]?"
    DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ t].*)?|\d\d?:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
    NUMBER = r"[-+−($€£¥ ]*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[-%)$€£¥ ]*"
    WORD = r".*"


_KINDS = re.compile("|".join(f"(?P<{kind.name}>{kind.value})" for kind in Kind), re.DOTALL)
FIGURES = (Kind.NUMBER, Kind.DATE)


def kind_of(cell: str) -> Kind:
    match = _KINDS.fullmatch(cell[:60].strip().lower())
    assert match
    return Kind[str(match.lastgroup)]


def is_remark(cells: Sequence[str]) -> bool:
    """Whether the row begins as "# note", "## note" and "#a note" do, and as the number "#12" does not."""
    return cells[0][:2] in ("#", "# ", "##") or (len(cells) == 1 and bool(re.match(r"#[A-Za-z]+ ", cells[0])))


@dataclass
class Row:
    line: int
    cells: list[str]  # up to the last that holds anything
    width: int  # with the empty cells after that
    after_gap: bool  # whether the row above is empty

    @cached_property
    def kinds(self) -> list[Kind]:
        return list(map(kind_of, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "//"))


def top_rows(text: Chunked, dialect: Dialect, first_line: int) -> list[Row]:
    """The rows that hold anything, from that line on."""

    def read(width: int) -> list[Row]:
        rows: list[Row] = []
        comments, after_gap = 0, False
        with contextlib.closing(pieces_of(text, BYTES)) as pieces:
            try:
                for batch in Splitter(text.file, dialect, width, longest=_LONGEST_ROW).split(pieces):
                    for i in range(int((batch.lines < first_line).sum()), len(batch)):
                        if len(rows) == _TOP_ROWS + comments:
                            return rows
                        cells, filled = batch.facts[[CELLS, FILLED], i].tolist()
                        if filled:
                            rows.append(Row(batch.line(i), batch.cells(i), cells, after_gap))
                            comments += len(rows) == comments + 1 <= _TOP_COMMENTS and rows[-1].is_comment
                        after_gap = not filled
            except FileError:  # it may be the delimiter's fault; if not, loading the rows will meet it again
                if not rows:
                    raise
        return rows

    rows = read(256)
    if rows and rows[0].width > MAX_FIELDS:
        raise text.file.error(f"has more than {MAX_FIELDS:,} columns, which is the limit")
    widest = max((row.width for row in rows), default=0)
    return read(min(widest, MAX_FIELDS)) if widest > 256 else rows


def column_kinds(rows: Sequence[Row]) -> list[Kind]:
    """What most cells of each column are, leaving out the empty ones."""
    columns = itertools.zip_longest(*(row.kinds for row in rows[:_TYPED_ROWS]), fillvalue=Kind.NOTHING)
    return [
        max((Kind.WORD, *FIGURES), key=column.count) if column.count(Kind.NOTHING) < len(column) else Kind.NOTHING
        for column in columns
    ]


def commonest(widths: Iterable[int], preferred: int) -> int:
    """A tie goes to the width that is nearest the preferred one."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], -abs(width - preferred)), default=preferred)
