"""Reading files that other jobs may replace, and writing files that appear whole or not at all."""

import contextlib
import errno
import functools
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from dqengine.errors import FILE_MISSING, GENERAL, WRONG_FORMAT, FileError, RulesetError
from dqengine.io import access
from dqengine.io.locations import Location
from dqengine.table.arrays import Array

T = TypeVar("T")

PARTIAL = ".dqengine-partial"
PATIENCE = 15  # how many seconds to wait for a file that another program holds
_SMALL = 1 << 17  # opening such a file for each of its parts would cost more than keeping it


@contextlib.contextmanager
def explained(path: Location, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        code = FILE_MISSING if isinstance(error, FileNotFoundError) else GENERAL
        raise FileError(f"{path}: cannot {action}: {error.strerror or error}", code=code, path=path) from error


class InputFile:
    """One version of a file. Any read that might have met another version fails.

    It is never mapped, since truncating a mapped file kills the process, and it is held open only during a read,
    since on Windows an open file cannot be replaced.
    """

    path: Location
    version: object

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        with explained(path, "read it"):
            if not stat.S_ISREG(path.stat().st_mode):
                raise self.error("is not a file")
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
        self.size, self.modified, self.version = status.st_size, status.st_mtime, _version(status)

    def error(self, problem: str, code: int = WRONG_FORMAT) -> FileError:
        return FileError(f"{self.path}: " + problem, code=code, path=self.path)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with explained(self.path, "read it"), self._absolute.open("rb") as file:
            try:
                yield file
            finally:  # a change is also the true cause of whatever damage the reader met
                if not file.closed and _version(os.fstat(file.fileno())) != self.version:
                    raise self.error("changed while it was being read; run again once it has been written", GENERAL)

    def read(self, offset: int, size: int) -> Array:
        if self.size <= _SMALL and offset + size <= self.size:
            return self._whole[offset : offset + size].copy()
        return self._read(offset, size)

    @functools.cached_property
    def _whole(self) -> Array:
        return self._read(0, self.size)

    def _read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        with self.open() as file:
            file.seek(offset)
            if file.readinto(data) != size:  # type: ignore[attr-defined]
                raise self.error("ends too soon")
        return data


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def header_of(path: Path, end: bytes) -> bytes:
    """The file's bytes up to the first `end`, looking no further than 64 MB."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
        while end not in start and len(start) < 1 << 26 and (more := file.read(len(start))):
            start += more
    return start.partition(end)[0]


def patiently(action: Callable[[], T], seconds: float | None = None) -> T:
    """Try again while a file is held. On Windows, Qlik and virus scanners hold files for a moment."""
    deadline, pause = time.monotonic() + (PATIENCE if seconds is None else seconds), 0.02
    while True:
        try:
            return action()
        except OSError as error:
            if not (isinstance(error, PermissionError) or error.errno == errno.EBUSY) or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.5)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if sys.platform == "win32" and path.is_dir():  # which Windows cannot open
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network drives cannot sync
            raise
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    if not path.anchor and re.match(r"\w\w+:[/\\]", str(path)):  # what `Path` has left of s3://bucket
        raise RulesetError(f"{path}: this must be on a disk or a share; only the certified set can be at a URL")
    with explained(path, "write there"):
        path.mkdir(parents=True, exist_ok=True)


def real(path: Path) -> Path:
    """An output that is a symbolic link stays one, and the file that it points to is replaced."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114


def _mark(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"


def _spare_name(path: Path) -> Path:
    return path.with_name(f"{_mark(path)}{os.urandom(4).hex()}{PARTIAL}")


def remove_quietly(paths: Iterable[Path]) -> None:
    for path in list(paths):
        with contextlib.suppress(OSError):
            path.unlink()


def remove_leftovers(path: Path) -> None:
    """Remove what killed attempts to write this file left."""
    remove_quietly(real(path).parent.glob(f"{_mark(real(path))}*{PARTIAL}"))


class Batch:
    """Files that take their final names in order, once all are written. If one cannot, the others are put back."""

    def __init__(self, readers: access.Readers = access.EVERYONE) -> None:
        self.readers = readers
        self.staged: dict[Path, Path] = {}  # by its final name, the name that each file has until then
        self._durable: set[Path] = set()
        self._unwanted: list[Path] = []

    def __enter__(self) -> "Batch":
        return self

    @contextlib.contextmanager
    def create(self, path: Path, durable: bool = False) -> Iterator[BinaryIO]:
        """A durable file is one that cannot be made again, so it is synced before it replaces the last."""
        with explained(path, "write it"):
            if path.exists() and not path.is_file():
                raise FileError(f"{path}: cannot write it: it is not a file", path=path)
            self.adopt(path, partial := _spare_name(real(path)))
            with access.create(partial, self.readers, path) as file:
                yield file
            if durable:
                sync(partial)
                self._durable.add(path)

    def hand_over(self) -> dict[Path, Path]:
        """The files written so far, for another batch to `adopt`."""
        staged, self.staged = self.staged, {}
        return staged

    def adopt(self, path: Path, partial: Path) -> None:
        self.discard(path)
        self.staged[path] = partial

    def discard(self, path: Path) -> None:
        remove_quietly([self.staged.pop(path)] if path in self.staged else [])

    def remove(self, path: Path) -> None:
        """Remove this file when the others take their names."""
        self._unwanted.append(path)

    def commit(self, first: Collection[Path] = (), patience: float | None = None) -> None:
        """The files in `first` go ahead of the others. The unwanted ones go next, and the durable ones last."""
        rest = sorted((path for path in self.staged if path not in first), key=self._durable.__contains__)
        order, spares = [*first, *self._unwanted, *rest], list[Path]()
        try:
            with contextlib.ExitStack() as undo:
                for path in order:
                    with explained(path, "replace it" if path in self.staged else "remove it"):
                        self._switch(path, undo if len(order) > 1 else None, spares, patience)
                undo.pop_all()
        finally:
            remove_quietly(spares)
        self.staged, self._unwanted = {}, []

    def _switch(
        self, path: Path, undo: contextlib.ExitStack | None, spares: list[Path], patience: float | None
    ) -> None:
        target = real(path)
        existed, spare = target.exists(), _spare_name(target)
        spares.append(spare)
        if path not in self.staged:
            patiently(lambda: target.replace(spare), patience)
        else:
            if undo and existed:
                with contextlib.suppress(OSError):  # a drive that has no hard links cannot put a file back
                    spare.hardlink_to(target)
            patiently(lambda: self.staged[path].replace(target), patience)
        if undo:
            undo.callback(_put_back, target, spare if existed else None)
        if path in self._durable:
            sync(target.parent)

    def abandon(self) -> None:
        remove_quietly(self.hand_over().values())

    def __exit__(self, *_: object) -> None:
        self.abandon()


def _put_back(path: Path, earlier: Path | None) -> None:
    with contextlib.suppress(OSError):
        patiently(lambda: earlier.replace(path) if earlier else path.unlink())


@contextlib.contextmanager
def create(path: Path, readers: access.Readers = access.EVERYONE, patience: float | None = None) -> Iterator[BinaryIO]:
    with Batch(readers) as batch:
        with batch.create(path) as file:
            yield file
        batch.commit(patience=patience)
