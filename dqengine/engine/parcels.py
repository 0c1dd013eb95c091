"""Temporary files that carry keys and answers between tasks. Any run of a file's buckets can be read alone.

Every attempt of a task writes under a new name, and only a name that comes back is read. So a worker that dies, or is
only thought dead, can neither lose a key nor add one twice.
"""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from dqengine.errors import FileError
from dqengine.runtime.memory import scratch
from dqengine.runtime.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.display import UNKNOWN, NumberFormat
from dqengine.table.values import Held, Shown, Values
from dqkernels import routing

Lane = tuple[Array, Array | None]  # an array, and where its buckets begin; with None, every bucket gets all of it
Contents = Mapping[str, Array]

_MISFIT = -(1 << 31)


class Parcel(NamedTuple):
    """The file begins with a table that says, for each edge between buckets, where each lane is cut."""

    path: Path
    lanes: dict[str, tuple[str, range | None]]  # each array's type and, if every bucket gets all of it, its bytes
    size: int

    @classmethod
    def write(cls, folder: Path, buckets: int, lanes: Mapping[str, Lane]) -> "Parcel":
        if not folder.is_dir():
            raise FileError(
                f"{folder}: a worker does not see this; name a folder that all the machines share with --temp"
            )
        cuts, described = np.zeros((buckets + 1, len(lanes)), np.int64), {}
        size = cuts.nbytes
        for i, (name, (array, edges)) in enumerate(lanes.items()):
            described[name] = array.dtype.str, range(size, size + array.nbytes) if edges is None else None
            cuts[:, i] = size if edges is None else size + edges * array.itemsize
            size += array.nbytes
        with _opened(path := folder / f"{secrets.token_hex(8)}.parcel", "xb") as file:
            file.writelines([cuts.data, *(array.data for array, _ in lanes.values())])
        return cls(path, described, size)

    def read(self, buckets: range) -> Contents:
        with _opened(self.path, "rb") as file:

            def part(start: int, stop: int, kind: str) -> Array:
                file.seek(start)
                if file.readinto(data := np.empty(stop - start, np.uint8)) < len(data):  # type: ignore[attr-defined]
                    raise OSError("a file there was cut short")
                return data.view(kind)

            count = len(self.lanes)
            cuts = part(8 * count * buckets.start, 8 * count * (buckets.stop + 1), "i8")
            spans = zip(self.lanes.items(), cuts[:count].tolist(), cuts[-count:].tolist(), strict=True)
            return {
                name: part(start, stop, kind) if whole is None else part(whole.start, whole.stop, kind)
                for (name, (kind, whole)), start, stop in spans
            }


@contextlib.contextmanager
def _opened(path: Path, mode: str) -> Iterator[BinaryIO]:
    try:
        with path.open(mode) as file:
            yield file  # type: ignore[misc]
    except OSError as error:
        raise scratch.unusable(path.parent.parent, error.strerror or error) from None


def narrowed(counts: Array) -> Array:
    """Whole numbers that are not negative, in as few bytes as hold them all."""
    highest = int(counts.max(initial=0))
    return counts.astype(next(f"i{size}" for size in (1, 2, 4, 8) if highest < 1 << 8 * size - 1), copy=False)


def joined(parts: Sequence[Array], kind: type | None = None) -> Array:
    return np.concatenate(parts, dtype=kind) if parts else np.empty(0, kind or np.int8)


def implied_spelling(values: Values, wanted: Mask | None = None) -> NumberFormat | None:
    """The format, if any, that makes the texts of these values from their numbers, so that they need not travel."""
    if type(values) is Shown:
        return values.format
    given = values.has_text | values.has_number if wanted is None else wanted
    if not values.has_number.any() or (given > (values.has_text & values.has_number)).any():
        return None
    are_digits = routing.are_own_digits(values.numbers, *arrays.buffers(values.texts), given.view(np.uint8))
    return UNKNOWN if are_digits else None


def lanes_of(values: Values, picks: Array, edges: Array | None, with_texts: bool) -> dict[str, Lane]:
    """These of the values. A lane that would say nothing is left out."""
    lanes: dict[str, Lane] = {}
    if values.has_number.any() or not values.has_text.any():
        lanes["numbers"] = _numbers_at(values.numbers, picks), edges
    if values.shown_traits:
        lanes["traits"] = values.traits[picks], edges
    if values.utc is not None:
        lanes["utc"] = values.utc[picks], edges
    if with_texts and values.has_text.any():
        offsets, heap = arrays.buffers(texts := arrays.taker(values.texts)(picks))
        lanes["lengths"] = narrowed(np.diff(offsets)), edges
        lanes["bytes"] = heap[offsets[0] : offsets[-1]], None if edges is None else offsets[edges] - offsets[0]
        if texts.null_count:
            lanes["has_text"] = arrays.present(texts), edges
    return lanes


def _numbers_at(numbers: Array, picks: Array) -> Array:
    """These of the numbers, in four bytes each if all fit."""
    with np.errstate(invalid="ignore"):
        short = numbers.astype(np.int32)
    if len(misfits := np.flatnonzero(short != numbers)) <= len(numbers) // 2:
        short[misfits] = _MISFIT
        if (found := arrays.gather(short, picks)).min(initial=0) > _MISFIT:
            return found
    return arrays.gather(np.ascontiguousarray(numbers), picks)


def count_values(lanes: Contents) -> int:
    return len(lanes["numbers"] if "numbers" in lanes else lanes["lengths"])


def values_of(parts: Sequence[Contents], spellings: Sequence[NumberFormat | None], shown_as: NumberFormat) -> Values:
    """The values of several parcels, end to end. `spellings` has what `implied_spelling` said of each."""
    sizes = list(map(count_values, parts))

    def lane(name: str, kind: type, elsewhere: float) -> Array | None:
        if not any(name in part for part in parts):
            return None
        pairs = zip(parts, sizes, strict=True)
        return joined([part[name] if name in part else np.full(size, elsewhere, kind) for part, size in pairs], kind)

    numbers = lane("numbers", np.float64, np.nan) if parts else np.empty(0)
    traits, utc = lane("traits", np.uint8, 0), lane("utc", np.float64, np.nan)
    if numbers is not None and len(set(spellings)) == 1 and spellings[0]:
        return _Implied(numbers, spellings[0], traits, shown_as, utc)
    has_texts = any(spellings) or any("lengths" in part for part in parts)
    texts = arrays.stitched(map(_texts, parts, spellings), sum(sizes)) if has_texts else None
    return Held(numbers, texts, traits, shown_as, utc)


def _texts(lanes: Contents, spelling: NumberFormat | None) -> Texts:
    if spelling:
        return Shown(lanes["numbers"].astype(np.float64), spelling).texts
    if "lengths" not in lanes:
        return arrays.no_texts(count_values(lanes))
    offsets = np.zeros(len(lanes["lengths"]) + 1, np.int64)
    np.cumsum(lanes["lengths"], dtype=np.int64, out=offsets[1:])
    return arrays.from_buffers(offsets, lanes["bytes"], lanes.get("has_text"))


class _Implied(Shown):
    """Duals whose texts did not travel. The format that spells them need not be that of their column."""

    def __init__(
        self, numbers: Array, spelling: NumberFormat, traits: Array | None, shown_as: NumberFormat, utc: Array | None
    ) -> None:
        super().__init__(numbers, shown_as, utc)
        self.spelling = spelling
        self.__dict__["traits"] = np.zeros(self.size, np.uint8) if traits is None else traits

    @once
    def texts(self) -> Texts:
        return Shown(self.numbers, self.spelling).texts

    def take(self, indices: Array) -> Values:
        return _Implied(self.numbers[indices], self.spelling, self.traits[indices], self.format, self.utc_at(indices))
