"""Reads a text file for a comparison, in which most rows need only be known by a fingerprint of their cells."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dqengine.io.csv.file import TextFile
from dqengine.io.csv.reader import CsvSource
from dqengine.io.csv.rows import Rows
from dqengine.io.source import Source
from dqengine.table.arrays import Array, Mask
from dqkernels import comparing

# It runs on the threads that split the file, and is given the reader's own work for there.
_Prepare = Callable[[Callable[[Rows], object], Rows], object]


class _Tapped:
    """A text file whose batches pass through a function."""

    def __init__(self, file: TextFile, tap: Callable[[Rows], Rows], prepare: _Prepare) -> None:
        self._file, self._tap, self._prepare = file, tap, prepare

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    @contextlib.contextmanager
    def opened(self, prepare: Callable[[Rows], object]) -> Iterator[Iterator[Rows]]:
        with self._file.opened(functools.partial(self._prepare, prepare)) as batches:
            yield map(self._tap, batches)


def is_cheap_to_read_twice(source: Source) -> bool:
    """Whether it is one text file, on disk and not compressed."""
    if type(source) is not CsvSource or len(source.files) > 1 or not isinstance(source.files[0].path, Path):
        return False
    return bool(source._files[0].text.expansion <= 1)


def _tapped(source: Any, tap: Callable[[Rows], Rows], prepare: _Prepare) -> Source:
    tapped = copy.copy(source)
    tapped._files = [_Tapped(source._files[0], tap, prepare)]
    return tapped


def fingerprinted(source: Any, names: Sequence[str], seed: int, prints: list[Array]) -> Source:
    """The same source for one reading, which also adds each batch's fingerprints of these columns to the list."""
    positions = np.array([source._files[0].all_names.index(name) for name in names], np.int64)

    def fingerprints(rows: Rows) -> Array:
        if fingerprints not in rows.found:
            rows.found[fingerprints] = found = np.empty(len(rows), np.int64)
            comparing.fingerprint_rows(rows.data, rows.spans.ravel(), rows.spans.shape[1], positions, seed, found)
        return rows.found[fingerprints]

    def tap(rows: Rows) -> Rows:
        prints.append(fingerprints(rows))
        return rows

    return _tapped(source, tap, lambda prepare, rows: (prepare(rows), fingerprints(rows)))


def narrowed(source: Source, keep: Mask) -> Source:
    """The same source for one reading, with only these rows."""
    done = 0

    def tap(rows: Rows) -> Rows:
        nonlocal done
        kept, done = keep[done : done + len(rows)], done + len(rows)
        return rows if kept.all() else rows.where(kept)

    return _tapped(source, tap, lambda prepare, rows: None)  # few rows are kept, so none is looked up ahead
