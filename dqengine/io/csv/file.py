"""One text file's data rows, without its titles, header, units, empty rows and totals."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator

import numpy as np

from dqengine.errors import counted
from dqengine.io.csv import damage, fixed
from dqengine.io.csv import layout as layouts
from dqengine.io.csv import text as texts
from dqengine.io.csv.options import CsvOptions
from dqengine.io.csv.rows import NO_DELIMITER, Rows, Splitter, batch_rows
from dqengine.io.csv.sample import is_remark
from dqengine.io.csv.text import Chunked, Text, pieces_of
from dqengine.io.csv.totals import LastRow, Verdict, is_statistic
from dqengine.io.source import distinct_names
from dqengine.runtime import parallel, progress
from dqengine.table import arrays, dictionary
from dqengine.table.arrays import Array
from dqkernels import delimited
from dqkernels.delimited import CELLS, FILLED

_FOOTNOTES = 5
_MOST_AHEAD = 16  # pieces; more would take memory, and could not be taken in order any faster
_LIKE_HEADER = "like header"  # a key of `Rows.found`


class Tally:
    """What one reading of the file came upon."""

    def __init__(self) -> None:
        self.title_rows = self.empty_rows = self.comment_rows = self.repeated_headers = self.totals_line = 0
        self.filled = 0  # how many columns hold anything
        self.footnotes = self.wrong_totals_line = self.last_header_line = 0
        self.remarks: dict[str, int] = {}  # each with the first line that it is about


class TextFile:
    def __init__(self, text: Chunked, options: CsvOptions, trusts_quotes: bool = False) -> None:
        """`trusts_quotes` is for text that we wrote ourselves, from a workbook."""
        if options.widths:
            text = fixed.FixedWidth(text, options.widths)
            options = options._replace(delimiter=fixed.SEPARATOR, quote="none")
        self.text, self.options, self._trusts_quotes = text, options, trusts_quotes
        self.layout = layouts.find(text, options)
        # Headings that trailing separators leave empty are columns only if rows fill them.
        self.all_names, _ = distinct_names(self.layout.headings)
        self.named = self.layout.named
        self.tally = Tally()

    @property
    def _piece_bytes(self) -> int:
        """Short cells get smaller pieces, so that a piece is about one batch, whatever the file's shape."""
        likely = int(0.9 * self.layout.line_bytes * batch_rows(len(self.all_names)))
        return min(max(likely, texts.CHUNK // 8), texts.CHUNK)

    @property
    def is_small(self) -> bool:
        """Whether it has too few pieces for threads to share, and all its rows may be held at once."""
        return isinstance(self.text, Text) and not self.text.is_packed and self.text.file.size <= 2 * self._piece_bytes

    @contextlib.contextmanager
    def opened(self, prepare: Callable[[Rows], object] | None = None) -> Iterator[Iterator[Rows]]:
        """The data rows. The file is closed however the reading ends, since on Windows an open one is locked.

        With `prepare`, threads split the file ahead, and call it on most batches before any row is left out of them.
        """
        self.tally = Tally()
        with self._split(prepare, f"Reading {self.text.file.path.name}") as split:
            batches = self._data_rows(split, self.tally)
            if not self.options.totals or len(self.all_names) == 1:
                yield batches
            elif line := self._totals_on_top:
                self.tally.totals_line = line
                yield _without_line(line, batches)
            else:
                yield self._without_totals(batches)

    @contextlib.contextmanager
    def _split(self, prepare: Callable[[Rows], object] | None, label: str = "") -> Iterator[Iterator[Rows]]:
        def prepare_all(rows: Rows) -> None:
            if not rows.are_ordinary:
                self._like_header(rows)
            if prepare:
                prepare(rows)

        file, layout, width = self.text.file, self.layout, len(self.all_names)
        trim, heading = not self.options.verbatim, "".join(layout.headings[:1])
        splitter = Splitter(file, layout.dialect, width, trim, 0, layout.row_width, heading, prepare_all)
        # Other texts are decoded as they are fetched, so how far ahead that goes must not depend on the threads.
        ahead = min(2 * parallel.threads() - 1, _MOST_AHEAD) if isinstance(self.text, Text) else 2
        with contextlib.closing(pieces_of(self.text, self._piece_bytes)) as pieces:
            tracked = progress.track(pieces, label, file.size // self._piece_bytes + 1) if label else pieces
            with contextlib.closing(splitter.split(tracked, ahead if prepare else 0)) as batches:
                yield batches

    @functools.cached_property
    def _totals_on_top(self) -> int:
        """The first row's line if it holds the totals of the others, as in many official statistics; otherwise 0."""
        first = self.layout.first_row
        if not first or not (row := LastRow(first.cells, self.layout)).is_labelled:
            return 0
        return first.line if row.sums_up(self._again(first.line, sys.maxsize)) else 0

    def _again(self, after: int, before: int) -> Iterator[Rows]:
        """A further reading of the rows between these two lines."""
        with self._split(lambda rows: None) as batches:
            for rows in self._data_rows(batches, Tally()):
                yield rows.where(slice(*np.searchsorted(rows.lines, [after + 1, before])))

    def _data_rows(self, batches: Iterator[Rows], tally: Tally) -> Iterator[Rows]:
        layout, width, waiting = self.layout, len(self.all_names), 0
        for batch in batches:
            rows = self._below_header(batch, tally)
            filled = rows.facts[FILLED]
            if layout.named < width:
                tally.filled = max(tally.filled, int(filled.max(initial=0, where=~damage.wrong_width(rows, layout))))
            if rows.are_ordinary and not waiting:
                rows.may_be_last = batch.may_be_last
                yield rows
                continue
            if width == 1:  # an empty line is a missing value, but only if a value follows it
                end = int(np.flatnonzero(filled).max(initial=-1)) + 1
                if end and waiting:
                    yield Rows.blank(waiting)
                waiting = len(rows) - end + (0 if end else waiting)
                yield rows.where(slice(end))
                continue
            if not filled.all():
                tally.empty_rows += len(rows) - int(np.count_nonzero(filled))
                rows = rows.where(filled > 0)
            comments, repeats = self._comments(rows), self._repeated_headers(rows)
            if repeats and layout.header_may_be_data:
                remark = "equals the header, but could be a row of this table and was checked as data"
                tally.remarks.setdefault(remark, rows.line(repeats[0]))
                repeats = []
            if comments or repeats:
                tally.comment_rows += len(comments)
                tally.repeated_headers += len(repeats)
                tally.last_header_line = rows.line(repeats[-1]) if repeats else tally.last_header_line
                rows = rows.where(~np.isin(np.arange(len(rows)), comments + repeats))
            rows.may_be_last = batch.may_be_last
            yield rows
        tally.empty_rows += waiting

    def _below_header(self, rows: Rows, tally: Tally) -> Rows:
        header, units = self.layout.header_line, self.layout.units_line
        if rows.line(0) > max(header, units):
            return rows
        lines = rows.lines
        above = rows.facts[FILLED, lines < header]
        tally.title_rows += int(np.count_nonzero(above))
        tally.empty_rows += int((above == 0).sum())
        rows = rows.where(slice(int((lines <= header).sum()), None))
        return rows.where(rows.lines != units) if units else rows

    def _comments(self, rows: Rows) -> list[int]:
        """Among the data, a comment must look like one and must not fit the table."""
        if not self.layout.may_have_comments or not len(
            odd := np.flatnonzero(rows.facts[CELLS] != self.layout.row_width)
        ):
            return []
        first_bytes = rows.data.take(rows.spans[odd, 0] & 0xFFFFFFFF, mode="clip")
        return [row for row in odd[first_bytes == ord("#")].tolist() if is_remark(rows.cells(row))]

    def _repeated_headers(self, rows: Rows) -> list[int]:
        """Files that were joined end to end have them."""
        headings = self.layout.headings[: self.named]
        return [row for row in np.flatnonzero(self._like_header(rows)).tolist() if rows.cells(row) == headings]

    def _like_header(self, rows: Rows) -> Array:
        """A mask of the rows that begin with the headings."""
        if _LIKE_HEADER not in rows.found:
            rows.found[_LIKE_HEADER] = alike = np.zeros(len(rows), np.bool_)
            if self.layout.header_line and self.named:
                own = rows.data, rows.spans.ravel(), rows.spans.shape[1]
                delimited.find_rows(*own, *self._headings, alike.view(np.uint8))
        return rows.found[_LIKE_HEADER]

    @functools.cached_property
    def _headings(self) -> tuple[Array, Array]:
        """Their bytes, and their spans."""
        texts = [heading.encode() for heading in self.layout.headings[: self.named]]
        edges = np.cumsum([0, *map(len, texts)])
        return np.frombuffer(b"".join(texts), np.uint8), dictionary.spans_between(edges[:-1], edges[1:])

    def _without_totals(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """Holds back a row that may be the totals, with its footnotes, until it is known whether they end the file."""
        held: list[Rows] = []
        last: LastRow | None = None
        for rows in batches:
            footnotes = _footnotes(rows) if held or rows.may_be_last else 0
            room = _FOOTNOTES + 1 - sum(map(len, held)) if last and last.is_labelled else 0
            if held and footnotes == len(rows) <= room:
                held += [rows] if footnotes else []
                yield rows.where(slice(0))
                continue
            yield from held
            held = []
            for at in dict.fromkeys([len(rows) - 1 - footnotes, len(rows) - 1]) if rows.may_be_last else ():
                if at >= 0 and len(rows) - at <= _FOOTNOTES + 1:
                    last, above = LastRow(rows.cells(at), self.layout), rows.where(slice(at))
                    if (last.is_labelled or at == len(rows) - 1) and last.is_worth_adding_up(above):
                        held, rows = [rows.where(slice(at, None))], above
                        break
            yield rows
        if last and held and self._is_totals(last, held[0].line(0)):
            self.tally.footnotes = sum(map(len, held)) - 1
        else:
            yield from held

    def _is_totals(self, last: LastRow, line: int) -> bool:
        tally, verdict = self.tally, last.judge(self._again(0, line))
        joined_at = tally.last_header_line if last.is_labelled else 0
        if verdict is Verdict.TOTALS:
            tally.totals_line = line
        elif joined_at and last.sums_up(self._again(joined_at, line)):
            tally.wrong_totals_line = line
            cure = "read the files that were joined as a glob, so that the totals of each are passed over"
            tally.remarks[f"holds the totals of the rows since the header was repeated; {cure}"] = line
        elif verdict is Verdict.WRONG:
            tally.wrong_totals_line = line
            cure = "if it is data, give the table csv: {totals: false}"
            tally.remarks[f"is labelled as a total, but the rows do not add up to it; {cure}"] = line
        elif verdict is Verdict.PERHAPS:
            tally.remarks["equals the sum of the rows above, but was checked as data"] = line
        return verdict is Verdict.TOTALS

    def malformed(self, rows: Rows) -> Array:
        """Their places in the batch. Where the cause is not their width, a remark names it."""
        lines = [line for line in (self.layout.doubtful_line, self.tally.wrong_totals_line) if line]
        if rows.are_ordinary and not lines:
            return arrays.NO_INTS
        wrong = damage.wrong_width(rows, self.layout)
        for places, remark in () if self._trusts_quotes else damage.wrong_quotes(rows, self.layout):
            wrong[places] = True
            if not any(known.startswith(remark.partition(";")[0]) for known in self.tally.remarks):
                self.tally.remarks[remark] = rows.line(places[0])
        for line in lines:
            wrong |= rows.lines == line
        return np.flatnonzero(wrong)

    def notes(self) -> Iterator[str]:
        layout, tally = self.layout, self.tally
        if tally.title_rows:
            yield f"passed over {counted(tally.title_rows, 'row')} above the header on line {layout.header_line}"
        if layout.units_line:
            yield f"passed over the row of units on line {layout.units_line}"
        if layout.doubtful_line:
            yield (
                f"line {layout.doubtful_line} looks like units or a second header; give the table csv: {{units: true}} "
                "to pass over it, or csv: {units: false} if it is data"
            )
        if tally.comment_rows:
            yield f"passed over {counted(tally.comment_rows, 'comment')} among the rows"
        if tally.repeated_headers:
            yield f"passed over {counted(tally.repeated_headers, 'repeat')} of the header"
        if tally.totals_line:
            side = "below" if self._totals_on_top else "above"
            yield f"passed over the totals row on line {tally.totals_line:,}, which agrees with the rows {side}"
        if tally.footnotes:
            yield f"passed over {counted(tally.footnotes, 'footnote')} under the totals row"
        yield from (f"line {line:,} {remark}" for remark, line in tally.remarks.items())

    def describe(self) -> dict[str, object]:
        layout, tally = self.layout, self.tally
        passed_over = {
            "units_line": layout.units_line,
            "totals_line": tally.totals_line,
            "comment_rows": tally.comment_rows,
            "repeated_headers": tally.repeated_headers,
        }
        return {
            "delimiter": None if layout.dialect.delimiter == NO_DELIMITER else layout.dialect.delimiter,
            "header_line": layout.header_line,
            "title_rows": tally.title_rows,
            "empty_rows": tally.empty_rows,
            **{name: number for name, number in passed_over.items() if number},
            **self.text.describe(),
        }


def _without_line(line: int, batches: Iterator[Rows]) -> Iterator[Rows]:
    for rows in batches:
        yield rows.where(rows.lines != line) if len(rows) and rows.line(0) <= line else rows


def _footnotes(rows: Rows) -> int:
    """How many rows at the end have only their first cell or a statistic, counting no further than one too many."""

    def is_footnote(row: int) -> bool:
        return bool(rows.facts[FILLED, row] == 1) or is_statistic(rows.cells(row))

    return len(list(itertools.takewhile(is_footnote, range(len(rows))[: -_FOOTNOTES - 2 : -1])))
