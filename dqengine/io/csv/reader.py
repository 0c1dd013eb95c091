"""Reads delimited text into dictionary-encoded columns."""

import contextlib
import functools
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.errors import RulesetError
from dqengine.io.csv.file import TextFile
from dqengine.io.csv.options import CsvOptions
from dqengine.io.csv.rows import Rows
from dqengine.io.csv.text import Chunked
from dqengine.io.qvd.header import MAX_ROWS
from dqengine.io.source import Estimate, Source, distinct_names
from dqengine.runtime import heap, parallel, trace
from dqengine.table import arrays, dictionary
from dqengine.table.arrays import Array
from dqengine.table.column import Column, Content, Malformed, Table, folded
from dqengine.table.dictionary import Dictionary
from dqengine.table.encoding import LACKING, Encoded, Encoder
from dqengine.table.reading import Reading
from dqengine.table.values import Held, Joined, Shown
from dqkernels.delimited import REST_END, REST_START

_MANY_ROWS, _SAMPLE_BYTES = 1_000_000, 10 << 20
_TINY_BYTES = 1 << 18  # for such files the work is mostly Python's, and threads would only queue for the GIL
_MOST_FILES = 8  # small ones that are read ahead


class _Loader:
    def __init__(self, encoder: Encoder, names: Sequence[str], limit: int | None, total_bytes: int) -> None:
        self.encoder, self.names, self.limit, self.count = encoder, names, limit, 0
        self._total_bytes, self._bytes = total_bytes, 0
        self._extras = Dictionary()
        self._malformed: list[tuple[Array, Array, Array]] = []

    def load(self, files: Sequence[TextFile], matches: Sequence[dict[str, str]]) -> list[int]:
        """Add the files' rows, and return the count of each. Threads share a large file, and take small ones whole."""
        counts = []

        def read_if_small(index: int) -> list[tuple[Rows, Array]] | None:
            if not files[index].is_small or len(files) == 1 or self.limit is not None:
                return None
            with parallel.at_most(1):
                return list(self._batches(files[index], self._positions(files[index], matches[index])))

        are_tiny = max(file.text.file.size * file.text.expansion for file in files) < _TINY_BYTES
        early = parallel.ordered(read_if_small, range(len(files)), 2, _MOST_FILES)
        with parallel.at_most(1 if are_tiny else parallel.threads()), contextlib.closing(early):
            for file, match, held in zip(files, matches, early, strict=True):
                if self.count == self.limit:
                    break
                before, positions = self.count, self._positions(file, match)
                with trace.step("file", path=file.text.file.path) as outcome:
                    with contextlib.closing(self._batches(file, positions)) as unread:
                        for rows, odd in unread if held is None else held:
                            self._add(file, rows, odd, positions)
                    outcome["rows"] = self.count - before
                counts.append(self.count - before)
        return counts

    def _positions(self, file: TextFile, match: dict[str, str]) -> list[int]:
        own = {name: i for i, name in enumerate(file.all_names)}
        return [own.get(match.get(name, name), LACKING) for name in self.names]

    def _batches(self, file: TextFile, positions: list[int]) -> Generator[tuple[Rows, Array]]:
        """Each batch within the limit, and the places of its malformed rows."""
        with file.opened(functools.partial(self.encoder.prepare, positions=positions)) as batches:
            for rows in batches:
                if self.limit is not None:
                    rows = rows.where(slice(self.limit - self.count))
                yield rows, file.malformed(rows)
                if self.count == self.limit:
                    return

    def _add(self, file: TextFile, rows: Rows, odd: Array, positions: list[int]) -> None:
        if len(odd):
            extras = dictionary.spans_between(rows.facts[REST_START, odd], rows.facts[REST_END, odd])
            self._malformed.append((self.count + odd, rows.lines[odd], self._extras.add(rows.data, extras)))
        self.count, self._bytes = self.count + len(rows), self._bytes + len(rows.data)
        if self.count > MAX_ROWS:
            raise file.text.file.error(f"takes its table past the limit of {MAX_ROWS:,} rows")
        expected = self.count * self._total_bytes // max(self._bytes, 1) * 17 // 16
        self.encoder.add(rows, min(expected, self.limit or MAX_ROWS), positions)

    def malformed(self) -> Malformed | None:
        if not self._malformed:
            return None
        rows, lines, codes = map(np.concatenate, zip(*self._malformed, strict=True))
        return Malformed(rows, lines, self._extras.texts().take(codes))


class CsvSource(Source):
    _by_file: tuple[str, ...] = ("_files", "_matches", "sizes")
    _wrote_the_text = False

    def __init__(self, texts: Sequence[Chunked], options: CsvOptions) -> None:
        self.files, self.options = [text.file for text in texts], options
        self.sizes: list[int] = [0] * len(texts)
        self._files = [TextFile(text, options, self._wrote_the_text) for text in texts]
        self._matches = self.match_names([file.all_names[: file.named] for file in self._files])
        self._delimiters = {file.layout.dialect.delimiter for file in self._files}
        # A column with no heading is known by name if the top rows fill it, or if the ruleset asks for it.
        asked = set(map(folded, options.expected))
        unnamed = [(file, i, name) for file in self._files for i, name in enumerate(file.all_names) if i >= file.named]
        known = (name for file, i, name in unnamed if i < file.layout.filled or folded(name) in asked)
        self.names = list(dict.fromkeys([*self.names, *known]))
        self._unnamed = list(dict.fromkeys(name for _, _, name in unnamed if name not in self.names))

    def delimiter(self, column: str) -> str:
        return self._files[0].layout.dialect.delimiter

    def read(
        self,
        names: Collection[str],
        default: Reading,
        readings: Mapping[str, Reading] | None = None,
        limit: int | None = None,
    ) -> Table:
        """The delimiter bears on the decimal mark, so where a glob mixes delimiters each file decides its own."""
        if len(self._delimiters) == 1 or self.options.decimal:
            table = super().read(names, default, readings, limit)
            if table.rows > _MANY_ROWS:
                heap.trim()  # finding the numbers and dates leaves many small gaps
            return table

        def read_with(source: CsvSource, rows: int | None, **changes: Any) -> Table:
            changed = readings and {name: replace(reading, **changes) for name, reading in readings.items()}
            return Source.read(source, names, replace(default, **changes), changed, rows)

        table = read_with(self, limit, decimal=".")
        alone: list[Table] = []
        for index, file in enumerate(self.files):
            if not (left := table.rows - sum(part.rows for part in alone)):
                break
            try:  # The whole table has decided the dates, so any order of day and month will do here.
                alone.append(read_with(self.part(index), left, witnesses=None, dates="DMY"))
            except RulesetError as error:
                raise RulesetError(*(f"{file.path.name}: " + problem for problem in error.problems)) from None
        for name, column in table.columns.items():
            parts = [part.columns[name] for part in alone if name in part.columns]
            if parts and len(parts) == len(alone) and not column.is_date(column.measured):
                table.columns[name] = _with_numbers_of(parts, column)
        return table

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        nulls, wanted = self.options.nulls, [name for name in self.names if name in names]
        if len(wanted) == len(self.names):
            wanted += self._unnamed
        with Encoder(len(wanted), finds_counts=not any(null.isdigit() for null in nulls)) as encoder:
            loader = _Loader(encoder, wanted, limit, self.size)
            for index, rows in enumerate(loader.load(self._files, self._matches)):
                self.sizes[index] = max(self.sizes[index], rows)
        held = {name for file in self._files for name in file.all_names[: file.tally.filled]}.union(self.names)
        if loader.count > _MANY_ROWS:
            heap.trim()  # the buffers and the hash tables have gone
        encoded = zip(wanted, encoder.columns, strict=True)
        columns = {name: _column(name, column, nulls) for name, column in encoded if name in held}
        return Table(loader.count, columns, notes=self._notes(), malformed=loader.malformed())

    def estimate(self) -> Estimate:
        """About how many rows and bytes of text it has, from the start of its largest file."""
        file, rows, size = max(self._files, key=lambda file: file.text.file.size), 0, 0
        with file.opened() as batches:
            for batch in batches:
                rows, size = rows + len(batch), size + len(batch.data)
                if size > _SAMPLE_BYTES:
                    break
        text = file.text.expansion * self.size
        return Estimate("csv", round(rows * text / max(size, 1)), round(text))

    def _notes(self) -> list[str]:
        first = self._files[0]
        notes = distinct_names(first.layout.headings[: max(first.named, first.tally.filled)])[1]
        return notes + [f"{file.text.file.path.name}: {note}" for file in self._files for note in file.notes()]

    def describe(self) -> list[dict[str, object]]:
        return [described | file.describe() for described, file in zip(super().describe(), self._files, strict=True)]


def _with_numbers_of(parts: Sequence[Column], whole: Column) -> Column:
    """The whole column, unless its files read other numbers than it does."""
    numbers = np.concatenate([part.by_row(part.measured.numbers) for part in parts if part.rows])
    if np.array_equal(numbers, whole.by_row(whole.measured.numbers), equal_nan=True):
        return whole
    joined, parsed = Column.appended(parts), whole.parsed and Joined([part.measured for part in parts])
    return replace(
        whole, values=joined.values, codes=joined.codes, parsed=parsed, known_counts=None, unused=None, votes=None
    )


def _column(name: str, encoded: Encoded, nulls: Sequence[str]) -> Column:
    if (counts := encoded.take_counts()) is not None:
        return Column(name, Shown(counts), encoded.codes, Content.CELLS, unused=[])
    texts = encoded.dictionary.texts()
    offsets, _ = arrays.buffers(texts)
    given = offsets[1:] > offsets[:-1]
    if nulls:
        given &= ~arrays.to_mask(pc.is_in(texts, pa.array(nulls, arrays.TEXT)))
    return Column(name, Held(texts=arrays.only(texts, given)), encoded.codes, Content.CELLS, unused=[])
