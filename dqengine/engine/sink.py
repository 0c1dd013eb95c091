"""All that the engine knows of where flagged rows go."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from dqengine.engine.marking import Marked
from dqengine.engine.result import TableResult
from dqengine.table.column import Table


class Destination(Protocol):
    @property
    def paths(self) -> Sequence[Path]:
        """The final names of its files."""

    def write(self, marked: Marked) -> object:
        """Write one partition, on whichever machine has it. The destination and its receipt can both be pickled."""


class Sink(Protocol):
    def destinations(self, name: str, stems: Sequence[str] | None = None) -> Sequence[Destination]:
        """One for a whole table or, given a stem for each file of a glob, one for each file."""

    def accept(self, name: str, result: TableResult, receipts: Sequence[Any], rows: Table | None) -> None:
        """Take a table once it is checked and written. Its flagged rows are given if they are still in memory."""
