"""Keeps the encoded columns of a text file in the run's temporary folder, so that the file is parsed only once."""

import pickle
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dqengine.engine.parcels import Lane, Parcel
from dqengine.table.arrays import Array
from dqengine.table.column import Table


@dataclass(frozen=True)
class Kept:
    """A parcel with one bucket for each column, and a last one for the rest of the table."""

    parcel: Parcel
    columns: list[str]
    unnamed: list[str]  # those with no heading, which come along only when all the others are asked for

    @classmethod
    def of(cls, table: Table, named: Collection[str], folder: Path) -> "Kept":
        pieces, counts = list[Any](), [0]
        for content in (*table.columns.values(), replace(table, columns={})):
            arrays: list[pickle.PickleBuffer] = []  # these stay apart, so that they come back into numpy's memory
            pieces += [pickle.dumps(content, 5, buffer_callback=arrays.append), *(array.raw() for array in arrays)]
            counts.append(len(pieces))
        sizes, edges = np.array([len(piece) for piece in pieces]), np.array(counts)
        starts = _starts(sizes)
        words = np.zeros(starts[-1], np.int64)
        for piece, start, size in zip(pieces, starts, sizes, strict=False):
            words[start:].view(np.uint8)[:size] = np.frombuffer(piece, np.uint8)
        lanes: dict[str, Lane] = {"sizes": (sizes, edges), "words": (words, starts[edges])}
        parcel = Parcel.write(folder, len(edges) - 1, lanes)
        return cls(parcel, list(table.columns), [name for name in table.columns if name not in named])

    def __call__(self, names: Collection[str]) -> Table:
        table: Table = self._read(len(self.columns))
        is_all = all(name in names or name in self.unnamed for name in self.columns)
        table.columns = {name: self._read(i) for i, name in enumerate(self.columns) if is_all or name in names}
        return table

    def _read(self, bucket: int) -> Any:
        lanes = self.parcel.read(range(bucket, bucket + 1))
        sizes, words = lanes["sizes"], lanes["words"]
        starts = _starts(sizes)
        first, *arrays = (words[start:].view(np.uint8)[:size] for start, size in zip(starts, sizes, strict=False))
        return pickle.loads(first.tobytes(), buffers=[array.data for array in arrays])


def _starts(sizes: Array) -> Array:
    """Where pieces of these sizes begin, in whole words, so that their arrays come back aligned; and then their end."""
    return np.append(0, np.cumsum(-(-sizes // 8)))
