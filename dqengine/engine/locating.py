"""Says where in its source a row came from."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dqengine.engine.loaded import Loaded
from dqengine.io.source import Source
from dqengine.redaction import redacted
from dqengine.table.arrays import Array


def relative_paths(source: Source) -> list[tuple[str, ...]]:
    """The parts of each file's path from the folder that they share."""
    paths = [file.path.absolute() for file in source.files]
    parts = [(path if isinstance(path, Path) else Path(str(path))).parts for path in paths]  # only the names count
    shared = len(Path(os.path.commonpath([Path(*folder) for folder in {own[:-1] for own in parts}])).parts)
    return [own[shared:] for own in parts]


def file_names(source: Source) -> list[str]:
    """What a result calls each file. A source that is not a glob needs no names."""
    if not source.is_glob:
        return []
    names = map("/".join, relative_paths(source))
    return [redacted(name.encode(errors="replace").decode()) for name in names]  # a name need not be valid Unicode


class Locator(NamedTuple):
    files: Sequence[str]  # the names of the partition's files, if the source is a glob
    starts: Array  # how many rows come before each file
    source_rows: Array | None  # for a sample, which of the source's rows it has

    @classmethod
    def of(cls, loaded: Loaded, files: Sequence[str]) -> "Locator":
        """`files` are the names of all the table's files."""
        source = loaded.plan.source
        own = files[loaded.index : loaded.index + len(source.files)]
        return cls(own, np.cumsum([0, *(source.sizes[:-1] if len(own) > 1 else ())]), loaded.source_rows)

    def numbers(self, rows: Array) -> Array:
        """The rows' numbers among all the rows of the partition's source, from 1."""
        return (rows if self.source_rows is None else self.source_rows[rows]) + 1

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """For each row, the position of its file, and its number in that file."""
        numbers = self.numbers(rows)
        files = np.searchsorted(self.starts, numbers) - 1
        return files, numbers - self.starts[files]
