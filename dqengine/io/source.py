"""What every format offers: its column names at once, and its columns on demand."""

import abc
import copy
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from dqengine.errors import FIELD_MISSING, RulesetError, counted
from dqengine.io.files import InputFile
from dqengine.io.locations import Location
from dqengine.redaction import redacted
from dqengine.runtime import memory, parallel
from dqengine.table.column import Table, folded
from dqengine.table.reading import Reading, interpret


class Estimate(NamedTuple):
    """A source's size, as far as that is known without reading it all."""

    costs_like: Literal["qvd", "csv", "parquet", "frame"]  # the readers whose costs `plan` has measured
    rows: int
    bytes: int  # of its records, or its text


class Source(abc.ABC):
    names: list[str]
    files: Sequence[InputFile] = ()
    sizes: Sequence[int] = ()  # each file's rows; for a text file, as many as have been read
    location: Location | None = None  # as it was given, so it may be a pattern; a frame has none
    origin: Mapping[str, str] | None = None  # a database's name and type, for Qlik's lineage
    is_glob = False
    is_row_wise = False  # whether reading one column of a row reads them all, so that passes are worth sharing
    lacking: Mapping[str, Sequence[InputFile]] = {}  # the columns that some files of a glob lack, with those files
    kept: Callable[[Collection[str]], Table] | None = None  # for one file of a glob, gives again what was loaded
    _by_file: tuple[str, ...] = ()  # the attributes that have an item for each file

    def match_names(self, names: Sequence[Sequence[str]]) -> list[dict[str, str]]:
        """Take on the columns of all the files. Returns, for each file, its own name for each column that it has."""
        every, matches = dict.fromkeys(names[0]), []
        for file, own in zip(self.files, names, strict=True):
            exact = set(own)
            spare = {folded(name): name for name in own if name not in every}
            found = {name: name if name in exact else spare.pop(folded(name), None) for name in every}
            match = {name: own_name for name, own_name in found.items() if own_name is not None}
            if names[0] and not match:
                raise file.error(f"has none of the columns of {self.files[0].path}; narrow the pattern", FIELD_MISSING)
            matched = set(match.values())
            new = {name: name for name in own if name not in matched}
            matches.append(match | new)
            every |= dict.fromkeys(new)
        self.names = list(every)
        lacking = {n: [file for file, m in zip(self.files, matches, strict=True) if n not in m] for n in every}
        self.lacking = {name: files for name, files in lacking.items() if files}
        return matches

    def demand(self, names: Collection[str]) -> None:
        """Refuse a glob in which a file lacks one of these columns, since rules would skip that file's rows."""
        for name, files in self.lacking.items():
            if name in names:
                problem = f'has no column "{name}", which the ruleset reads and other files of its table have'
                raise files[0].error(f"{problem}; add the column, or narrow the pattern", FIELD_MISSING)

    def lacking_notes(self) -> list[str]:
        return [
            f'"{name}" is NULL in the {counted(len(files), "file")} without it, such as {files[0].path.name}'
            for name, files in self.lacking.items()
        ]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def fingerprint(self) -> object:
        """Equal for two sources only if they have the same data. None where that cannot be told without reading it."""
        return tuple((file.path.absolute(), file.version) for file in self.files) or None

    def is_at(self, place: object) -> bool:
        """Whether an error about that place is about this source."""
        return place is not None and (place == self.location or any(place == file.path for file in self.files))

    def estimate(self) -> Estimate:
        return Estimate("frame", self.load(()).rows, self.size)

    def part(self, index: int) -> Self:
        """A partition: one of its files, under the whole table's column names."""
        part = copy.copy(self)
        vars(part).update({name: [getattr(self, name)[index]] for name in ("files", *self._by_file)})
        part.is_row_wise = False  # the shuffle has counted its keys, so no passes are left to share
        return part

    @abc.abstractmethod
    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        """These columns as the source has them, in its order. With a limit, only the first rows are read."""

    def verifying(self, limit: int | None = None, decoded: Collection[str] = ()) -> AbstractContextManager[None]:
        """On leaving this context, raise if the files are damaged even where no rule has read them.

        With a limit, only the first rows count. The `decoded` columns are left out, since a writer will read them.
        """
        return nullcontext()

    def verify(self) -> None:
        """The same for the whole source, at once."""
        with self.verifying():
            pass

    def delimiter(self, column: str) -> str:
        """The column's numbers are read as those of a text file with this one."""
        return ","

    def describe(self) -> list[dict[str, object]]:
        """How each file was read."""
        return [{"path": redacted(str(file.path)), "bytes": file.size} for file in self.files]

    def read(
        self,
        names: Collection[str],
        default: Reading,
        readings: Mapping[str, Reading] | None = None,
        limit: int | None = None,
    ) -> Table:
        """These columns with their meaning."""
        memory.expect(file_bytes=self.size)
        table = self.kept(names) if self.kept else self.load(names, limit)
        memory.expect(rows=table.rows, columns=len(table.columns))

        def read_one(name: str) -> list[str] | RulesetError:
            try:
                reading = (readings or {}).get(name, default)
                notes = interpret(table.columns[name], replace(reading, delimiter=self.delimiter(name)))
                table.columns[name].values.numbers_expected = readings is None or bool(reading.need)
                return notes
            except RulesetError as error:
                return error

        with parallel.suited_to(table.grain):
            outcomes = parallel.each(read_one, table.columns)
        if errors := [outcome for outcome in outcomes if isinstance(outcome, RulesetError)]:
            raise RulesetError(*(problem for error in errors for problem in error.problems))
        table.notes += [note for outcome in outcomes if isinstance(outcome, list) for note in outcome]
        table.notes = [redacted(note) for note in (*table.notes, *self.lacking_notes())]
        return table


def first_rows(sizes: Sequence[int], limit: int | None) -> list[int]:
    """How many rows of each file lie within the limit."""
    if limit is None:
        return list(sizes)
    before = itertools.accumulate(sizes, initial=0)
    return [min(size, max(limit - passed, 0)) for size, passed in zip(sizes, before, strict=False)]


def distinct_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names for empty and repeated headings, and notes that say so."""
    taken, distinct, notes = set(names), [], []
    last_numbers: dict[str, int] = {}  # for each heading met so far
    for position, name in enumerate(names, 1):
        chosen, number = name, last_numbers.get(name, 0) + 1 if name else position
        if not name or name in last_numbers:
            while (chosen := f"{name or 'Field'}_{number}") in taken:
                number += 1
            taken.add(chosen)
            notes.append(f'column {position} {f"repeats the name {name}" if name else "has no name"}; it is "{chosen}"')
        last_numbers[name] = number
        distinct.append(chosen)
    return distinct, notes
