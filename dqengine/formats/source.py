"""What every format offers: its column names at once, and its columns on demand."""

import abc
import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Self

from dqengine import parallel
from dqengine.errors import FIELD_MISSING, RulesetError
from dqengine.formats.files import InputFile
from dqengine.table.column import Table, folded
from dqengine.table.reading import Reading, interpret


class Source(abc.ABC):
    names: list[str]
    files: Sequence[InputFile] = ()
    is_glob = False
    _by_file: tuple[str, ...] = ()  # the attributes that have an item for each file

    def part(self, index: int) -> Self:
        """One of its files, under the whole table's column names."""
        part = copy.copy(self)
        vars(part).update({name: [getattr(self, name)[index]] for name in ("files", *self._by_file)})
        return part

    @abc.abstractmethod
    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        """These columns as the source has them, in its order. With a limit, only the first rows are read."""

    def delimiter(self, column: str) -> str:
        """The column's numbers are read as those of a text file with this one."""
        return ","

    def describe(self) -> list[dict[str, object]]:
        """How each file was read."""
        return [{"path": str(file.path), "bytes": file.size} for file in self.files]

    def read(
        self,
        names: Collection[str],
        default: Reading,
        readings: Mapping[str, Reading] | None = None,
        limit: int | None = None,
    ) -> Table:
        """These columns with their meaning."""
        table = self.load(names, limit)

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
        return table


def distinct_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names for empty and repeated headings, and notes that say so."""
    taken, seen, distinct, notes = set(names), set(), [], []
    for position, name in enumerate(names, 1):
        chosen, number = name, 2 if name else position
        if not name or name in seen:
            while (chosen := f"{name or 'Field'}_{number}") in taken:
                number += 1
            taken.add(chosen)
            notes.append(f'column {position} {f"repeats the name {name}" if name else "has no name"}; it is "{chosen}"')
        seen.add(name)
        distinct.append(chosen)
    return distinct, notes


def match_names(files: Sequence[InputFile], names: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """For each file of a glob, its own name for each of the first file's columns."""
    matches = []
    for file, own in zip(files, names, strict=True):
        exact = set(own)
        spare = {folded(name): name for name in exact.difference(names[0])}
        match = {name: name if name in exact else spare.pop(folded(name), None) for name in names[0]}
        lacks = [(file, name, files[0]) for name, found in match.items() if found is None]
        lacks += [(files[0], name, file) for name in sorted(exact.difference(match.values()))]
        if lacks:
            without, name, other = lacks[0]
            raise without.error(
                f'has no column "{name}", which {other.path} has; the files of a table must match', FIELD_MISSING
            )
        matches.append({name: found for name, found in match.items() if found is not None})
    return matches
