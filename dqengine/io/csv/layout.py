"""Works out from a file's top rows how it is laid out."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dqengine.io.csv import dialect as dialects
from dqengine.io.csv import header, sample
from dqengine.io.csv.options import CsvOptions
from dqengine.io.csv.rows import NO_DELIMITER, Dialect
from dqengine.io.csv.sample import Kind, Row
from dqengine.io.csv.text import Chunked
from dqengine.table.arrays import NO_BYTES


@dataclass
class Layout:
    dialect: Dialect
    header_line: int  # 0 where there is none
    headings: list[str]
    named: int  # how many headings there are, up to the last that is not empty
    filled: int  # the same for the cells of the top rows
    row_width: int  # how many cells a sound row has, counting the empty ones after trailing separators
    kinds: list[Kind]  # what each column holds in the top rows
    full: list[bool]  # whether each column is never empty there
    has_quotes: bool  # whether the file quotes cells
    has_text_of_many_lines: bool
    may_have_comments: bool  # False where rows of data begin with #
    units_line: int  # the line of a row of units, or 0
    doubtful_line: int  # the line of a row that may be units, or 0
    first_row: Row | None  # the first sound one
    header_may_be_data: bool  # whether a row of data could equal it, as in a table that holds only words
    line_bytes: float  # on average, at the top


def find(text: Chunked, options: CsvOptions) -> Layout:
    with contextlib.closing(text.chunks(sample.BYTES)) as chunks:
        start = next(chunks, NO_BYTES).tobytes()
    if b"\0" in start[:4]:
        raise text.file.error(_NOT_TEXT)
    trial, is_stated = dialects.choose(text, start, options)
    dialect, top, body = trial.dialect, trial.header, trial.rows[trial.header_at + 1 :]
    if options.header == 0:
        body = trial.rows
        width = len(options.widths) or sample.commonest((row.width for row in body), top.width)
        top = Row(0, [f"@{n}" for n in range(1, width + 1)], width, False)
    elif any("\0" in cell for cell in top.cells):
        raise text.file.error(_NOT_TEXT)
    elif (
        options.header is None
        and not header.names_in(top, options.expected)
        and (header.is_data(trial.rows, trial.header_at) or header.is_like_the_rest(trial.rows, trial.header_at))
    ):
        raise text.file.error(
            f"line {top.line:,} looks like data, not like a header; give the table csv: {{header: 0}} if the file "
            f"has no header, or csv: {{header: {top.line}}} if that line is it"
        )
    width = len(options.widths) or top.width
    headings, named = (top.cells + [""] * width)[:width], min(len(top.cells), width)

    body = [row for row in body if row.cells != top.cells and (row.width == width or not sample.is_remark(row.cells))]
    units, first_line = options.units, body[0].line if body else 0
    if units is None:
        units = header.holds_units(body[0], body[1:]) if body and top.line else False
    body = body if units is False else body[1:]
    fitting = [row.width for row in body if row.width >= named and len(row.cells) <= width]
    row_width = _row_width(fitting, width) if 2 * len(fitting) >= len(body) else width
    if width == row_width == 1 and not is_stated:
        dialect = dialect._replace(delimiter=NO_DELIMITER)
    sound = [row for row in body if row.width == row_width and len(row.cells) <= width]
    typical = sound[:-1] or sound  # the last may hold totals
    return Layout(
        dialect,
        top.line,
        headings,
        named,
        filled=max((len(row.cells) for row in sound), default=0),
        row_width=row_width,
        kinds=(sample.column_kinds(typical) + [Kind.NOTHING] * width)[:width],
        full=[all(any(row.cells[i : i + 1]) for row in typical[:30]) for i in range(width)],
        has_quotes=_has_quotes(start, trial.dialect),
        has_text_of_many_lines=sum("\n" in "".join(row.cells) for row in body) > 2,
        may_have_comments=sum(row.is_comment for row in sound) <= len(sound) / 2,
        units_line=first_line if units else 0,
        doubtful_line=first_line if units is None else 0,
        first_row=sound[0] if sound else None,
        header_may_be_data=bool(sound) and not header.is_unlike_the_rest(top, sound),
        line_bytes=len(start) / max(start.count(b"\n"), start.count(b"\r"), 1),
    )


_NOT_TEXT = "is not text, or is UTF-16 with no byte-order mark; if so, give csv: {encoding: utf-16-le}"


def _row_width(widths: Sequence[int], header_width: int) -> int:
    """Excel pads rows in blocks of 16, so the first rows may have trailing separators that most others lack."""
    return header_width if set(widths[:3]) <= {header_width} else sample.commonest(widths, header_width)


def _has_quotes(start: bytes, dialect: Dialect) -> bool:
    quote, edge = re.escape(dialect.quote), rf"[\r\n{re.escape(dialect.delimiter)}]"
    if not quote or dialect.quote.encode() not in start:
        return False
    return bool(re.search(rf"{edge} ?{quote}[^\n]{{0,1000}}{quote}{edge}".encode(), b"\n" + start + b"\n"))
