"""The CSV tokeniser. It finds where cells lie, and copies nothing."""

import numpy as np

from dqkernels.intrinsics import bytes_equal_to, trailing_zeros, word
from dqkernels.jit import OutBytes, OutInts, helper, kernel

_QUOTE, _SPACE, _CR, _LF = 34, 32, 13, 10

# What is known of each row: the lines of `facts`.
LINE, CELLS, FILLED, REST_START, REST_END = range(5)
FACTS = 5


@helper
def _find(data: OutBytes, at: int, byte: int) -> int:
    """Where `byte` or a line break next occurs, or the end."""
    while at < len(data):
        chunk = word(data, at)
        hits = bytes_equal_to(chunk, byte) | bytes_equal_to(chunk, _LF) | bytes_equal_to(chunk, _CR)
        if hits:
            return at + (trailing_zeros(hits) >> 3)
        at += 8
    return len(data)


@helper
def _undouble_quotes(data: OutBytes, at: int, end: int) -> int:
    to = at
    while at < end:
        data[to] = data[at]
        at += 2 if data[at] == _QUOTE else 1
        to += 1
    return to


@kernel
def tokenise(
    data: OutBytes, final: bool, delimiter: int, trim: bool, line: int, starts: OutInts, ends: OutInts, facts: OutInts
) -> tuple[int, int, int, int]:
    """Split whole rows off `data`, which begins at `line`, until it or the outputs run out.

    `starts` and `ends` are [column, row] and `facts` is [fact, row], all flattened. A cell that a row lacks is
    empty; cells past the last column are its REST. FILLED counts up to the last cell that holds anything.
    Doubled quotes are undone in place. Returns the rows and bytes read, the next line, and the line of a quote
    that is still open there, or 0. An open quote is an error only once `final` is set, or when it is negative.
    """
    size, room = len(data), len(facts) // FACTS
    width, rows, done = len(starts) // room, 0, 0
    while done < size and rows < room:
        at, cells, filled, breaks, doubled, rest = done, 0, 0, 0, False, 0
        while True:
            if cells == width:
                rest = at
            start = at
            while at < size and data[np.uint64(at)] == _SPACE and delimiter != _SPACE:
                at += 1
            quoted, escapes = at < size and data[np.uint64(at)] == _QUOTE, False
            if quoted:
                opened, opened_after = at, breaks
                while True:
                    at = _find(data, at + 1, _QUOTE)
                    if at == size:
                        return rows, done, line, line + opened_after
                    following = word(data, at + 1) & 255
                    if data[at] != _QUOTE:
                        breaks += data[at] == _LF or following != _LF
                    elif following == _QUOTE:
                        escapes = True
                        at += 1
                    else:
                        break
                closed = at
                end = at = _find(data, at + 1, delimiter)
                while data[end - 1] == _SPACE:
                    end -= 1
                if end == closed + 1:
                    start, end = opened + 1, closed
                elif breaks > opened_after:  # this quote opens a later row's cell, so ours never closed
                    return rows, done, line, -(line + opened_after)
                else:  # "Big" Joe: the quotes are part of the text
                    end, escapes = at, False
            else:
                end = at = _find(data, at, delimiter)
            if trim:
                while start < end and data[np.uint64(end - 1)] == _SPACE:
                    end -= 1
                while start < end and data[np.uint64(start)] == _SPACE:
                    start += 1
            if cells < width:
                place = np.uint64(cells * room + rows)
                starts[place], ends[place] = start, -end if escapes else end
                doubled |= escapes
            cells += 1
            if end > start or (quoted and filled == 0 and cells <= width):
                filled = cells
            if at == size or data[np.uint64(at)] != delimiter or delimiter == _LF:
                break
            at += 1
        if not final and at + 1 >= size:  # the row, or its CRLF, may go on in the next chunk
            break
        for column in range(cells, width):
            starts[column * room + rows] = ends[column * room + rows] = 0
        if doubled:
            for place in range(rows, width * room, room):
                if ends[place] < 0:
                    ends[place] = _undouble_quotes(data, starts[place], -ends[place])
        facts[LINE * room + rows], facts[CELLS * room + rows], facts[FILLED * room + rows] = line, cells, filled
        facts[REST_START * room + rows], facts[REST_END * room + rows] = rest if filled > width else at, at
        done = min(size, at + (2 if word(data, at) & 0xFFFF == _CR | _LF << 8 else 1))
        line += breaks + 1
        rows += 1
    return rows, done, line, 0
