"""The CSV tokeniser. It finds where cells lie, and copies nothing.

A cell is given as a span: its start in the lower half of a word, and its length in the upper half.
"""

from dqkernels.intrinsics import (
    count_ones,
    equal_bytes,
    inner_word,
    list_bits,
    prefetch,
    put_word,
    shift_right,
    stops,
    trailing_zeros,
    truncated_quotient,
    word,
)
from dqkernels.kernel import Bytes, Ints, OutBytes, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import same

_QUOTE, _SPACE, _CR, _LF = 34, 32, 13, 10
_LOW = 0xFFFFFFFF
_QUOTED, _DOUBLED, _PADDED = 1, 2, 4  # what some simple rows have: quotes, doubled quotes, and spaces around cells
_GUESS_BYTES = 1 << 16  # how far `likely_row` looks for a quote

NONE = -1  # in place of a quote or an escape character

# The facts that are recorded for each row. LINE counts from 0 at the start of the data.
LINE, CELLS, FILLED, REST_START, REST_END, DOUBTS = range(6)
FACTS = 6

# The bits of DOUBTS.
STRAY_QUOTE = 1  # a cell has a quote whose partner is missing
HOLDS_ROWS = 2  # a quoted cell of several lines has enough delimiters to be rows of the table


@helper
def _find(data: Bytes, at: int, byte: int) -> int:
    """Where `byte` or a line break next occurs, or the end."""
    while at < len(data):
        found = stops(data, at, byte)
        if found:
            return at + trailing_zeros(found)
        at += 64
    return len(data)


@helper
def _is_escaped(data: Bytes, at: int, escape: int) -> bool:
    first = at
    while first > 0 and data[first - 1] == escape:
        first -= 1
    return (at - first) & 1 == 1


@helper
def _count(data: Bytes, at: int, end: int, byte: int, unless_before: int) -> int:
    count = int(at < end and data[end - 1] == byte)
    for i in range(at, end - 1):
        count += (data[i] == byte) & (data[i + 1] != unless_before)
    return count


@helper
def _list_stops(
    data: Bytes, base: int, delimiter: int, quote: int, escape: int, places: OutInt32s, ends: OutInt32s
) -> tuple[int, int]:
    """List where the cells of simple rows end, 64 bytes at a time, up to the first row that is not simple.

    A simple row is one line with no escape, whose quotes are around whole cells or are doubled within those. The cells
    of row n end at places[ends[n] : ends[n + 1]]. Returns the count of rows, and the bits for what they have.
    """
    count = rows = ends[0] = 0
    quotes = doubled = padded = odd = 0
    inside = after_closing = after_space = after_cr = 0  # what one block hands on to the next
    after_stop = after_edge = 1
    while not odd and base + 66 <= len(data) and count + 64 < len(places):
        prefetch(data, base + 1024)
        cr, lf, space = equal_bytes(data, base, _CR), equal_bytes(data, base, _LF), equal_bytes(data, base, _SPACE)
        found, closing = equal_bytes(data, base, delimiter) | cr | lf, 0
        marks = equal_bytes(data, base, quote) if quote != NONE else 0
        odd = equal_bytes(data, base, escape) if escape != NONE else 0
        if marks | inside | after_closing:
            within = marks  # in the end, each bit from an opening quote to just before its partner
            for doubling in range(6):
                within ^= within << (1 << doubling)
            within ^= inside
            found, closing = found & ~within, marks & ~within
            closed = closing << 1 | after_closing
            odd |= (cr | lf) & within | marks & within & ~(found << 1 | after_stop | closed) | closed & ~(found | marks)
            doubled |= closed & marks
            inside, quotes = within >> 63, quotes | marks
        edges = found | marks
        padded |= space & (edges << 1 | after_edge) | edges & (space << 1 | after_space)
        after_stop, after_edge, after_space = shift_right(found, 63), shift_right(edges, 63), shift_right(space, 63)
        found &= ~(lf & (cr << 1 | after_cr)) & (odd & -odd) - 1
        after_closing, after_cr = shift_right(closing, 63), shift_right(cr, 63)
        if found:
            list_bits(places, count, (found, base))
        breaks = found & (cr | lf)
        while True:  # the first is stored even if there is none, which saves a branch that cannot be predicted
            ends[rows + 1] = count + count_ones(found & (breaks ^ breaks - 1))
            rows, breaks = rows + (breaks != 0), breaks & breaks - 1
            if not breaks:
                break
        count, base = count + count_ones(found), base + 64
    return rows, _QUOTED * (quotes != 0) | _DOUBLED * (doubled != 0) | _PADDED * (padded != 0)


@helper
def _take_rows(
    data: Bytes, at: int, places: OutInt32s, usual: int, quote: int, has: int, spans: OutInts, filled: OutInt32s
) -> int:
    """Make the spans of simple rows of `usual` cells, which begin at data[at]. Returns where the next row begins."""
    width = truncated_quotient(len(spans), len(filled))
    for row in range(len(filled) if usual > width else 0):  # leave out the empty cells past the last column
        for column in range(width):
            places[row * width + column] = places[row * usual + column]
    for i in range(1, len(spans)):
        spans[i] = places[i - 1] + 1 | places[i] - places[i - 1] - 1 << 32
    for row in range(len(filled)):
        spans[row * width], end = at | places[row * width] - at << 32, places[row * width + width - 1] + usual - width
        at = end + 1 + (data[end] == _CR) * (data[end + 1] == _LF)
    for i in range(len(spans) if has & _QUOTED else 0):
        spans[i] += (data[spans[i] & _LOW] == quote) * (1 - (2 << 32))
    for i in range(len(spans) if has & _PADDED else 0):
        start, end = _trimmed(data, spans[i] & _LOW, (spans[i] & _LOW) + (spans[i] >> 32))
        spans[i] = start | end - start << 32
    for row in range(len(filled)):
        count = width
        while count and not spans[row * width + count - 1] >> 32:
            count -= 1
        for column in range(width if has & _QUOTED and not count else 0):  # a row with "" is not an empty one
            if not count and data[max(places[row * width + column] - 1, 0)] == quote:
                count = column + 1
        filled[row] = count
    for i in range(len(spans) if has & _DOUBLED else 0):
        start, length = spans[i] & _LOW, spans[i] >> 32
        if data[max(places[i] - 1, 0)] == quote and _find(data, start, quote) < start + length:
            spans[i] = ~spans[i]
    return at


@helper
def _equal(data: Bytes, span: int, text: Bytes) -> bool:
    return span >> 32 == len(text) and same(data, span & _LOW, text, 0, len(text))


@helper
def _may_be(data: Bytes, span: int, text: Bytes) -> bool:
    return span < 0 or _equal(data, span, text)


@helper
def _trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and data[end - 1] == _SPACE:
        end -= 1
    while start < end and data[start] == _SPACE:
        start += 1
    return start, end


@kernel
def tokenise(
    data: Bytes, final: bool, delimiter: int, quote: int, escape: int, trim: bool, usual: int, heading: Bytes,
    spans: OutInts, facts: OutInt32s, scratch: OutInt32s,
) -> tuple[int, int, int, int, bool, bool]:  # fmt: skip
    """Split whole rows off `data`, until it or the outputs run out.

    `spans` is [row, column] and `facts` is [fact, row], both flattened. A cell that a row lacks is empty, and the cells
    past the last column are its REST. FILLED counts up to the last cell that holds anything. A cell with doubled quotes
    or escapes has its span inverted, for `unescape`. `scratch` should have several times as many places as a row.

    Returns the rows, bytes and lines that were read; the line of a quote that is still open there, counted from 1,
    or 0; whether any span is inverted; and whether all the rows are ordinary. More data may yet close the quote, unless
    its line is given as a negative number. An ordinary row has the `usual` count of cells, has no REST or DOUBTS, is
    not empty, and does not begin with `heading`.
    """
    size, room = len(data), len(facts) // FACTS
    width, rows, done, line, escaped, ordinary = len(spans) // room, 0, 0, 0, False, True
    places, ends = scratch[: len(scratch) // 2], scratch[len(scratch) // 2 :]
    listed = taken = has = 0
    base, ahead = -64, 0  # the stops among the 64 bytes from `base`
    while done < size and rows < room:
        if taken >= listed:
            listed, has = _list_stops(data, done, delimiter, quote, escape, places, ends)
            taken, has = 0, has if trim else has & ~_PADDED
        run = 0
        while run < min(listed - taken, room - rows) and ends[taken + run + 1] - ends[taken + run] == usual >= width:
            last = ends[taken + run + 1] - 1
            if places[last] - places[last - (usual - width)] != usual - width:
                break  # a cell past the last column is not empty
            at = rows + run
            facts[LINE * room + at], facts[CELLS * room + at], facts[DOUBTS * room + at] = line + run, usual, 0
            facts[REST_START * room + at] = facts[REST_END * room + at] = 0
            run += 1
        if run:
            own, counts = spans[rows * width :][: run * width], facts[FILLED * room + rows :][:run]
            done = _take_rows(data, done, places[ends[taken] :], usual, quote, has, own, counts)
            escaped |= has & _DOUBLED != 0
            for row in range(run):
                ordinary &= counts[row] > 0 and not _may_be(data, own[row * width], heading)
            rows, line, taken = rows + run, line + run, taken + run
            continue

        # Any other row is read a cell at a time.
        at, cells, filled, breaks, rest, taken = done, 0, 0, 0, 0, taken + 1
        doubts = quoted_cells = inch_marks = inner_delimiters = 0
        while True:
            if cells == width:
                rest = at
            start = at
            while at < size and data[at] == _SPACE and delimiter != _SPACE:
                at += 1
            quoted, escapes = at < size and data[at] == quote, escape != NONE
            if quoted:
                opened, opened_after = at, breaks
                while True:
                    at = _find(data, at + 1, quote)
                    if at == size:
                        return rows, done, line, line + opened_after + 1, escaped, ordinary
                    following = word(data, at + 1) & 255
                    if data[at] != quote:
                        breaks += data[at] == _LF or following != _LF
                    elif escape != NONE and _is_escaped(data, at, escape):
                        continue
                    elif following == quote:
                        escapes = True
                        at += 1
                    else:
                        break
                closed = at
                end = at = _find(data, at + 1, delimiter)
                while data[end - 1] == _SPACE:
                    end -= 1
                if end == closed + 1:
                    if breaks > opened_after:  # a comma and a space is prose, unless the file's cells are so spaced
                        inner_delimiters += _count(data, opened, closed, delimiter, NONE if opened > start else _SPACE)
                    start, end = opened + 1, closed
                    quoted_cells += 1
                elif breaks > opened_after:  # this quote opens a later row's cell, so ours never closed
                    return rows, done, line, -(line + opened_after + 1), escaped, ordinary
                else:  # "Big" Joe: the quotes are part of the text
                    if data[end - 1] == quote or _count(data, opened, end, quote, NONE) & 1:
                        doubts |= STRAY_QUOTE
                    end, escapes = at, False
            else:
                found = shift_right(ahead, max(at - base, 0)) if at - base < 64 else 0
                at = max(at, base)
                while not found and at < size:
                    base = at = max(at, base + 64)
                    found = ahead = stops(data, at, delimiter)
                end = at = at + trailing_zeros(found) if found else size
                while escapes and at < size and _is_escaped(data, at, escape):
                    breaks += data[at] == _LF
                    end = at = _find(data, at + 1, delimiter)
                ends_in_quote = end > start + 1 and data[end - 1] == _QUOTE and quote == _QUOTE and not escapes
                if ends_in_quote and _count(data, start, end, quote, NONE) & 1:
                    if 48 <= data[end - 2] <= 57 or 0xBC <= data[end - 2] <= 0xBE:  # 12" or 1½"
                        inch_marks += 1
                    else:
                        doubts |= STRAY_QUOTE
            if trim:
                start, end = _trimmed(data, start, end)
            if cells < width:
                span = start | end - start << 32
                spans[rows * width + cells], escaped = ~span if escapes else span, escaped | escapes
            cells += 1
            if end > start or (quoted and filled == 0 and cells <= width):
                filled = cells
            if at == size or data[at] != delimiter or delimiter == _LF:
                break
            at += 1
        if not final and at + (word(data, at) & 255 != _LF) >= size:
            break  # the row, or its CRLF, may go on in the next chunk
        for column in range(cells, width):
            spans[rows * width + column] = 0
        if inch_marks and quoted_cells == cells - 1 > 1:  # whoever quoted all the other cells quoted this one too
            doubts |= STRAY_QUOTE
        if inner_delimiters and inner_delimiters >= cells - 1:
            doubts |= HOLDS_ROWS
        ordinary &= (
            cells == usual and 0 < filled <= width and not (doubts or _may_be(data, spans[rows * width], heading))
        )
        facts[DOUBTS * room + rows] = doubts
        facts[LINE * room + rows], facts[CELLS * room + rows], facts[FILLED * room + rows] = line, cells, filled
        facts[REST_START * room + rows], facts[REST_END * room + rows] = rest if filled > width else at, at
        done = min(size, at + (2 if word(data, at) & 0xFFFF == _CR | _LF << 8 else 1))
        line += breaks + 1
        rows += 1
    return rows, done, line, 0, escaped, ordinary


@kernel
def unescape(data: OutBytes, spans: OutInts, delimiter: int, quote: int, escape: int) -> None:
    """Undo doubled quotes and escapes in the inverted spans, in place. The backslash of C:\\temp escapes nothing."""
    for i in range(len(spans)):
        if spans[i] >= 0:
            continue
        start = at = to = ~spans[i] & _LOW
        end = start + (~spans[i] >> 32)
        while at < end:
            if (data[at] == quote or data[at] == escape) and at + 1 < end:
                byte = data[at + 1]
                special = byte == escape or byte == delimiter or byte == _CR or byte == _LF
                at += byte == quote or (special and data[at] == escape)
            data[to] = data[at]
            at, to = at + 1, to + 1
        spans[i] = start | to - start << 32


@helper
def _is_stop(byte: int, delimiter: int) -> bool:
    return byte == delimiter or byte == _CR or byte == _LF


@kernel
def likely_row(data: Bytes, delimiter: int, quote: int, begins_a_line: bool) -> int:
    """Guess where the first row begins in a piece from the middle of a file, which may begin inside a quoted cell."""
    inside, top = False, data[: _GUESS_BYTES if quote != NONE else 0]
    at = _find(top, 0, quote)
    while at + 1 < len(top):  # the first quote that plainly opens or closes a cell tells which side we began on
        if top[at] == quote:
            before, after = top[at - 1] if at else _LF, top[at + 1]
            if before != quote and after != quote and _is_stop(before, delimiter) != _is_stop(after, delimiter):
                inside ^= _is_stop(after, delimiter)
                break
            inside = not inside
        at = _find(top, at + 1, quote)
    inside &= at + 1 < len(top)
    if begins_a_line and not inside:
        return 0
    at = _find(data, 0, _LF if quote == NONE else quote)
    while at < len(data) and (inside or data[at] == quote):
        inside ^= data[at] == quote
        at = _find(data, at + 1, quote)
    while at < len(data) and (data[at] == _CR or data[at] == _LF):
        at += 1
    return at


@kernel
def find_rows(data: Bytes, spans: Ints, width: int, texts: Bytes, wanted: Ints, found: OutBytes) -> None:
    """Mark the rows whose first cells are the `wanted` spans of `texts`."""
    for row in range(len(found)):
        column = 0
        while column < len(wanted):
            start, length = wanted[column] & _LOW, wanted[column] >> 32
            if not _equal(data, spans[row * width + column], texts[start : start + length]):
                break
            column += 1
        found[row] = column == len(wanted)


@kernel
def recode(data: Bytes, table: Ints, out: OutBytes) -> int:
    """Turn an encoding of one byte a character into UTF-8, and return the length, or -1 for a byte that it lacks.

    For each byte, the table has its UTF-8 in the lower half of a word, and the length of that in the upper half.
    """
    at = to = 0
    while at < len(data):
        plain = 0
        if at + 8 <= len(data):  # ASCII is copied a word at a time
            put_word(out, to, inner_word(data, at))
            plain = trailing_zeros(inner_word(data, at) & -0x7F7F7F7F7F7F7F80) >> 3
            if plain == 8:
                at, to = at + 8, to + 8
                continue
        spelled = table[data[at + plain]]
        if not spelled:
            return -1
        put_word(out, to + plain, spelled)
        at, to = at + plain + 1, to + plain + (spelled >> 32)
    return to
