"""Finds the rows whose cells cannot be trusted to be in their columns."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from dqengine.io.csv.layout import Layout
from dqengine.io.csv.rows import Rows, quote_advice
from dqengine.io.csv.sample import FIGURES, Kind, kind_of
from dqengine.table.arrays import Array, Mask
from dqkernels.delimited import CELLS, DOUBTS, FILLED, HOLDS_ROWS, REST_END, STRAY_QUOTE


def wrong_width(rows: Rows, layout: Layout) -> Mask:
    """The rows that are wider or narrower than their neighbours, or that fill more cells than the header has."""
    cells, filled, width = rows.facts[CELLS], rows.facts[FILLED], len(layout.headings)
    wrong: Mask = cells != layout.row_width
    if layout.named < layout.row_width <= width and layout.filled <= layout.named:
        # The header ends in separators, which a row may leave out. If it lacks just one, its cells may have moved left.
        wrong &= (
            (cells < layout.named)
            | (cells > layout.row_width)
            | ((cells == layout.row_width - 1) & (filled < layout.named))
        )
    if layout.row_width > width:
        wrong |= filled > width
    return wrong & (filled > 0) if width == 1 else wrong


def wrong_quotes(rows: Rows, layout: Layout) -> Iterator[tuple[Array, str]]:
    """Rows that a quote has damaged, with what to say of such a line."""
    doubts = rows.facts[DOUBTS]
    if not doubts.any():
        return
    if layout.has_quotes and len(stray := np.flatnonzero(doubts & STRAY_QUOTE)):
        text = rows.data[int(rows.spans[stray[0], 0]) & 0xFFFFFFFF : rows.facts[REST_END, stray[0]]]
        yield stray, f"has a quote out of place; {quote_advice(layout.dialect, text)}"
    suspects = np.flatnonzero(doubts & HOLDS_ROWS).tolist()
    if guilty := [row for row in suspects if _swallows_rows(rows.cells(row), int(rows.facts[CELLS, row]), layout)]:
        yield np.array(guilty), "opens a quote that takes in the rows below it; close it or double it"


def _swallows_rows(cells: Sequence[str], width: int, layout: Layout) -> bool:
    """Whether the lines of the row would each be a row of the table, if the quotes around them were plain text."""
    delimiter = layout.dialect.delimiter
    whole = [cell if "\n" in cell or "\r" in cell else cell.replace(delimiter, " ") for cell in cells]
    text = delimiter.join(whole + [""] * (width - len(cells)))
    lines = [line.split(delimiter) for line in re.split(r"[\r\n]+", text)]
    if len(lines) == 1 or any(len(line) != width for line in lines):
        return False
    opened = next(i for i, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
    inside = [*list(enumerate(lines[0]))[opened + 1 :], *list(enumerate(lines[-1]))[:opened]]
    inside += [pair for line in lines[1:-1] for pair in enumerate(line)]
    figures = [kind_of(cell) for i, cell in inside if i < len(layout.kinds) and layout.kinds[i] in FIGURES]
    if fitting := sum(kind in FIGURES for kind in figures):
        return fitting > figures.count(Kind.WORD)
    # With no numbers to go by, the shape must be too regular for an address.
    filled = sum(bool(cell.strip()) for _, cell in inside)
    return Kind.WORD not in figures and not layout.has_text_of_many_lines and filled >= (1 if delimiter == "\t" else 3)
