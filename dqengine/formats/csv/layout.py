"""Finds a file's delimiter and its header row."""

import contextlib
import itertools
import re
import statistics
from collections.abc import Collection, Generator
from dataclasses import dataclass
from typing import Protocol

from dqengine.errors import FileError
from dqengine.formats.csv.rows import NO_DELIMITER, split
from dqengine.formats.files import InputFile
from dqengine.formats.qvd.header import MAX_FIELDS
from dqengine.table.arrays import NO_BYTES, Array
from dqengine.table.column import folded
from dqkernels.delimited import CELLS, FILLED, LINE

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 1 << 14
_TOP_ROWS = 100  # how far down a header is looked for
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t|]*(?:\r|\n|$)', re.IGNORECASE)


class Chunked(Protocol):
    file: InputFile
    expansion: float  # bytes of text for each of the file's, in what has been read

    def describe(self) -> dict[str, object]: ...

    def chunks(self, size: int | None = None) -> Generator[Array]: ...


@dataclass
class Layout:
    delimiter: str
    header_line: int  # 0 where there is none
    headings: list[str]
    has_units_row: bool = False


@dataclass
class _Row:
    line: int
    cells: list[str]  # up to the last that holds anything
    width: int


def find(text: Chunked, delimiter: str | None, header_line: int | None, expected: Collection[str]) -> Layout:
    """`expected` are column names that the ruleset uses: the surest sign of the header."""
    with contextlib.closing(text.chunks(1 << 16)) as chunks:
        start = next(chunks, NO_BYTES).tobytes()
    _refuse_other_formats(text.file, start)
    said = _SEP_LINE.match(start)
    given = delimiter or (said[1].decode() if said else None)
    delimiter = given or _detect(start, header_line)
    rows = _top_rows(text, delimiter, max(header_line or 0, 2 if said else 0))
    if not any(row.cells for row in rows) or (header_line and (rows[0].line != header_line or not rows[0].cells)):
        raise text.file.error(f"has no header on line {header_line}" if header_line else "is empty: it has no header")
    header = _header(rows, expected) if header_line is None else next(row for row in rows if row.cells)
    if header_line == 0:
        return Layout(delimiter, 0, [f"@{n}" for n in range(1, header.width + 1)])
    if any("\0" in cell for cell in header.cells):
        raise text.file.error(
            "is not text, or is UTF-16 with no byte-order mark; if so, give csv: {encoding: utf-16-le}"
        )
    if header.width == 1 and not given:
        delimiter = NO_DELIMITER
    return Layout(
        delimiter, header.line, header.cells + [""] * (header.width - len(header.cells)), _has_units_row(rows, header)
    )


def _has_units_row(rows: list[_Row], header: _Row) -> bool:
    """Whether the first row has no digit, and has text over two or more columns of numbers."""
    below = [row.cells for row in rows if row.line > header.line and row.cells]
    if len(below) < 3 or re.search(r"\d", "".join(below[0])):
        return False
    columns = itertools.zip_longest(*below, fillvalue="")
    return (
        sum(bool(top and any(rest) and all(re.search(r"\d|^$", cell) for cell in rest)) for top, *rest in columns) >= 2
    )


def _refuse_other_formats(file: InputFile, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise file.error("is a Git LFS pointer; fetch the data with git lfs pull")
    if start.startswith(b"<?xml") and b"<QvdTableHeader" in start[:1024]:
        raise file.error("is a QVD; name it .qvd")


def _detect(start: bytes, header_line: int | None) -> str:
    lines = start.splitlines()[max((header_line or 0) - 1, 0) :][:_SAMPLE_LINES]
    sample = b"\n".join(lines).decode(errors="ignore").replace("\0", "")[:_SAMPLE_CHARACTERS]
    present = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    if len(present) < 2:  # nothing to choose between, and so no need to pay for the import
        return present[0] if present else ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample + "\n", delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else present[0]


def _top_rows(text: Chunked, delimiter: str, first_line: int) -> list[_Row]:
    def read(width: int) -> list[_Row]:
        rows: list[_Row] = []
        with contextlib.closing(text.chunks(1 << 16)) as chunks:
            try:
                for batch in split(chunks, text.file, delimiter, width):
                    for i in range(int((batch.facts[LINE] < first_line).sum()), len(batch)):
                        if len(rows) == _TOP_ROWS:
                            return rows
                        line, cells, filled = batch.facts[[LINE, CELLS, FILLED], i].tolist()
                        if filled or (rows and rows[-1].cells) or line == first_line:
                            rows.append(_Row(line, batch.cells(i), cells))
            except FileError:  # it may be the delimiter's fault; if not, loading the rows will meet it again
                if not rows:
                    raise
        return rows

    rows = read(256)
    widest = max((row.width for row in rows), default=0)
    if rows and next((row.width for row in rows if row.cells), 0) > MAX_FIELDS:
        raise text.file.error(f"has more than {MAX_FIELDS:,} columns, which is the limit")
    return read(min(widest, MAX_FIELDS)) if widest > 256 else rows


def _header(rows: list[_Row], expected: Collection[str]) -> _Row:
    """The first row that names the most expected columns and is not shaped like a title."""
    filled = [row for row in rows if row.cells]
    usual = statistics.median_high(len(row.cells) for row in filled)
    wanted = set(map(folded, expected))
    named = [len(wanted.intersection(map(folded, row.cells))) for row in filled]
    candidates = [row for row, count in zip(filled, named, strict=True) if count == max(named)]
    before_a_gap = {above.line for above, below in itertools.pairwise(rows) if not below.cells}

    def is_title(row: _Row) -> bool:
        return len(row.cells) <= usual / 2 or (len(row.cells) < usual and row.line in before_a_gap)

    return next((row for row in candidates if not is_title(row)), candidates[0])
