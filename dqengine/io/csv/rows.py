"""Splits pieces of UTF-8 into batches of rows.

Threads split pieces ahead, each from the place where it guesses that a row begins. The pieces are then taken in order.
A guess was right if the text before that place ends with a whole row; if it was wrong, the piece is split again.
"""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dqengine.io.csv.text import Piece
from dqengine.io.files import InputFile
from dqengine.runtime import memory, parallel
from dqengine.runtime.buffers import Buffers
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.dictionary import MOST_BYTES
from dqengine.table.encoding import Cells
from dqkernels import delimited

MAX_ROW_BYTES = 128 << 20
NO_DELIMITER = "\n"  # a line break ends a cell anyway
_CELLS = 7 << 16  # in a batch; at 4 MB its spans would get pages of 2 MB, which a small file would not fill
_MOST_BATCHES = 4  # that are split ahead in one piece, since many short lines in a wide table take much room
_SPARE_ROWS = 64  # so that a batch has room for some rows, however wide they are
_FOOTER_BYTES = 1 << 13


class Dialect(NamedTuple):
    delimiter: str
    quote: str = '"'  # empty where there is none, as is the escape
    escape: str = ""


@dataclass
class Rows(Cells):
    facts: Array  # [fact, row]
    first_line: int = 0  # the line on which the data begins
    are_ordinary: bool = False  # True if it is known that none is empty, damaged, of another width or a header
    may_be_last: bool = True  # False if more than a few footnotes are sure to follow

    @classmethod
    def blank(cls, count: int) -> "Rows":
        """Of one column."""
        return cls(arrays.NO_BYTES, np.zeros((count, 1), np.int64), np.zeros((delimited.FACTS, count), np.int32))

    @property
    def lines(self) -> Array:
        return self.facts[delimited.LINE] + np.int64(self.first_line)

    def line(self, row: int) -> int:
        return self.first_line + int(self.facts[delimited.LINE, row])

    def where(self, keep: Array | slice) -> Self:
        """The rows in a slice or in a mask."""
        keep = keep if isinstance(keep, slice) else np.flatnonzero(keep)
        kept = super().where(keep)
        kept.facts, kept.may_be_last = self.facts[:, keep], True
        return kept

    def cells(self, row: int) -> list[str]:
        """Up to the last that holds anything."""
        own, data = self.spans[row, : self.facts[delimited.FILLED, row]].view(np.int32).tolist(), self.data.data
        return [str(data[at : at + size], "utf-8", "replace") for at, size in zip(own[::2], own[1::2], strict=True)]


class _Batch(NamedTuple):
    rows: Rows
    lines: int  # how many it has
    open_quote: int  # as the tokeniser gives it


class _Guess(NamedTuple):
    """A piece's text, and the batches that it has if a row begins at `start`."""

    text: Array
    start: int = 0
    batches: Sequence[_Batch] = ()


class Splitter:
    """One reading of a file. `row_width` is the usual count of cells, and `heading` is the first column's.

    `prepare` is called on most batches, by the thread that has split them.
    """

    def __init__(
        self,
        file: InputFile,
        dialect: Dialect,
        width: int,
        trim: bool = True,
        longest: int = 0,
        row_width: int = 0,
        heading: str = "",
        prepare: Callable[[Rows], object] = lambda rows: None,
    ) -> None:
        self._file, self._dialect, self._width, self._trim = file, dialect, width, trim
        self._longest, self._prepare, self._buffers = longest or MAX_ROW_BYTES, prepare, Buffers()
        self._marks = [ord(mark) if mark else delimited.NONE for mark in dialect]
        self._usual = row_width or width, np.frombuffer(heading.encode(), np.uint8)
        self._rest, self._line = arrays.NO_BYTES, 1  # the text that is not split yet, and the line on which it begins

    def split(self, pieces: Iterable[Piece], ahead: int = 0) -> Generator[Rows]:
        """Up to `ahead` pieces are split before they are asked for."""
        with parallel.Crew() as crew:
            guesses = self._guesses(pieces, ahead, crew) if ahead else (_Guess(piece.read()) for piece in pieces)
            for guess, following in itertools.pairwise(itertools.chain(guesses, [None])):
                assert guess
                yield from self._take(guess, following is not None and self._goes_on(following.text))
        yield from self._split_on(arrays.NO_BYTES, more=False, final=True)

    def _guesses(self, pieces: Iterable[Piece], ahead: int, crew: parallel.Crew) -> Iterator[_Guess]:
        jobs = (functools.partial(self._try, piece, i == 0) for i, piece in enumerate(pieces))
        crew.start(itertools.islice(jobs, ahead))
        while crew:
            guess = crew.next_result()
            crew.start(itertools.islice(jobs, 1))
            yield guess if isinstance(guess, _Guess) else guess()

    def _try(self, piece: Piece, is_first: bool) -> _Guess | Callable[[], _Guess]:
        """A piece that can be read only in its turn gives the job for then."""
        text = piece.read_ahead()
        return (lambda: self._guess(piece.read(), is_first)) if text is None else self._guess(text, is_first)

    def _guess(self, text: Array, is_first: bool) -> _Guess:
        # Pieces are cut after line feeds. If this one does not end in one, the last probably did not either.
        is_whole = text[-1:].tobytes() == b"\n"
        start = 0 if is_first else delimited.likely_row(text, self._marks[0], self._marks[1], is_whole)
        batches = []
        for batch in itertools.islice(self._batches(text[start:], final=False), _MOST_BATCHES):
            self._prepare(batch.rows)
            batches.append(batch)
        return _Guess(text, start, batches)

    def _batches(self, text: Array, final: bool) -> Iterator[_Batch]:
        width = self._width
        while len(text):
            room = min(batch_rows(width), len(text) // width) + _SPARE_ROWS
            found = self._buffers.empty((room, width), np.int64)
            facts = self._buffers.empty((delimited.FACTS, room), np.int32)
            scratch = np.empty(max(16 * width, 4096), np.int32)
            (delimiter, quote, escape), (usual, heading) = self._marks, self._usual
            count, used, lines, open_quote, is_escaped, are_ordinary = delimited.tokenise(
                text[:MOST_BYTES], final, delimiter, quote, escape, self._trim, usual, heading,
                found.ravel(), facts.ravel(), scratch,
            )  # fmt: skip
            rows, text = Rows(text[:used], found[:count], facts[:, :count], are_ordinary=are_ordinary), text[used:]
            if is_escaped:  # in a copy, since the text may have to be split again
                rows.data, escaped = self._buffers.empty((used,), np.uint8), rows.data
                rows.data[:] = escaped
                delimited.unescape(rows.data, rows.spans.ravel(), delimiter, quote, escape)
            yield _Batch(rows, lines, open_quote)
            if count < room:
                return

    def _take(self, guess: _Guess, more: bool) -> Iterator[Rows]:
        """`more` is whether many rows follow this piece."""
        text, start = guess.text, guess.start
        if not guess.batches or len(self._rest) > len(text):
            yield from self._split_on(text, more)
            return
        if start or len(self._rest):
            # With one byte of the guessed row, since that shows whether a CR ends its line.
            yield from self._split_on(text[: start + 1], more or self._goes_on(text[start:]))
            if len(self._rest) != 1:
                yield from self._split_on(text[start + 1 :], more)
                return
        self._rest = text[start:]
        yield from self._hand_out(guess.batches, more, final=False)

    def _split_on(self, text: Array, more: bool, final: bool = False) -> Iterator[Rows]:
        with memory.for_a_block():
            self._rest = np.append(self._rest, text) if len(self._rest) else text
        yield from self._hand_out(self._batches(self._rest, final), more, final)
        if len(self._rest) > self._longest:
            raise self._file.error(f"line {self._line:,} is longer than {self._longest >> 20} MB, which is the limit")

    def _hand_out(self, batches: Iterable[_Batch], more: bool, final: bool) -> Iterator[Rows]:
        for rows, lines, quote in batches:
            rows.first_line, self._line, self._rest = self._line, self._line + lines, self._rest[len(rows.data) :]
            if len(rows):
                rows.may_be_last = not (more or self._goes_on(self._rest))
                yield rows
            if quote < 0 or (quote and (final or len(self._rest) > self._longest)):
                line, advice = rows.first_line + abs(quote) - 1, quote_advice(self._dialect, self._rest)
                raise self._file.error(f"line {line:,} opens a quote that never closes; {advice}")

    def _goes_on(self, text: Array) -> bool:
        blank = f"{self._dialect.delimiter} \r\n".encode()
        return bool(text[_FOOTER_BYTES : _FOOTER_BYTES + 64].tobytes().strip(blank))


def batch_rows(width: int) -> int:
    """A row's facts take as much room as three cells."""
    return _CELLS // (width + 3)


def quote_advice(dialect: Dialect, text: Array) -> str:
    """What to do about a quote that is out of place in this text."""
    if not dialect.escape and f"\\{dialect.quote}".encode() in text[: 1 << 16].tobytes():
        return "if a backslash escapes quotes, give the table csv: {escape: backslash}"
    return "close it or double it or, if quotes are plain text in this file, give the table csv: {quote: none}"
