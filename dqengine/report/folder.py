"""The output folder. Its result.json never vouches for files that another run wrote."""

import contextlib
import fnmatch
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import filelock
import pyarrow as pa

from dqengine.engine.result import Result, TableResult
from dqengine.errors import DQError, FileError, RulesetError, counted
from dqengine.formats import export, files, opening
from dqengine.formats.csv import writer as csv_writer
from dqengine.formats.frames import FrameSource
from dqengine.formats.qvd import writer as qvd_writer
from dqengine.report import scores
from dqengine.table.column import Table

Format = Literal["qvd", "parquet", "csv"]
RESULT, SUMMARY, RULES = "result.json", "DQ_Summary.qvd", "DQ_Rules.qvd"
_LOCK = ".dqengine.lock"


class Folder:
    def __init__(self, path: Path, table_format: Format) -> None:
        self.path, self.format = path, table_format
        self._batch, self._written = files.Batch(), list[str]()
        self._exits, self._claimed = contextlib.ExitStack(), False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A folder that holds an earlier verdict is claimed at once; a new one only when there is work to do."""
        with self._exits:
            if (self.path / RESULT).exists():
                self.claim()
            try:
                with self._batch:
                    yield
            except DQError as error:
                if self._claimed:
                    with contextlib.suppress(FileError):
                        self._write_verdict(Result.of_error(error))
                raise

    def claim(self) -> None:
        if self._claimed:
            return
        with files.explained(self.path, "write there"):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._exits.enter_context(filelock.FileLock(self.path / _LOCK, timeout=0))
            except filelock.Timeout:
                raise FileError(
                    f"{self.path}: another run is writing there; wait for it, or use another folder"
                ) from None
            for leftover in self.path.glob(f".*{files.PARTIAL}"):
                leftover.unlink()
        try:
            self._write_verdict(Result.of_error("unfinished: the run was stopped, or is still going"))
        except FileError:  # on a full disk, no verdict is better than the last one
            with contextlib.suppress(OSError):
                (self.path / RESULT).unlink()
            raise
        self._claimed = True

    def refuse_overwriting(self, tables: Iterable[str], inputs: Iterable[Path]) -> None:
        """`inputs` may be patterns, which must not come to match an output either."""
        outputs = [self.path / name for name in (RESULT, SUMMARY, RULES, *(f"{t}.{self.format}" for t in tables))]
        known = {_identity(output): output for output in outputs}
        for given in inputs:
            pattern = opening.as_pattern(Path(os.path.realpath(given)))
            clash = known.get(_identity(given)) or next((o for o in outputs if _matches(o, pattern)), None)
            if clash:
                raise RulesetError(f"{clash} would be both an output and an input ({given}); choose another folder")

    def write_table(self, name: str, table: Table, result: TableResult) -> None:
        with self._create(f"{name}.{self.format}") as out:
            if self.format == "parquet":
                export.write_parquet(table, name, out)
            elif self.format == "qvd":
                result.respelled = qvd_writer.write(table, name, out)
                result.notes += [
                    f'in "{field}", {counted(cells, "cell")} took the first spelling of the same number, as in Qlik'
                    for field, cells in result.respelled.items()
                ]
            elif cells := csv_writer.write(table, name, out):
                result.notes.append(
                    f"{counted(cells, 'cell')} that a spreadsheet would run now begin with an apostrophe"
                )

    def finish(self, result: Result) -> None:
        self._write_frame(SUMMARY, scores.summary(result))
        self._write_frame(RULES, scores.rules(result))
        self._batch.commit()
        result.outputs = [*self._written, RESULT]
        self._write_verdict(result)

    def _create(self, name: str) -> contextlib.AbstractContextManager[BinaryIO]:
        self._written.append(name)
        return self._batch.create(self.path / name)

    def _write_frame(self, name: str, frame: pa.Table) -> None:
        with self._create(name) as out:
            qvd_writer.write(FrameSource(frame, "UTC").load(frame.column_names), Path(name).stem, out)

    def _write_verdict(self, result: Result) -> None:
        with files.create(self.path / RESULT) as out:
            out.write(result.to_json().encode())


def _identity(path: Path) -> object:
    """The same for every name of one file, links included."""
    try:
        status = path.stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _matches(output: Path, pattern: str) -> bool:
    real = Path(os.path.realpath(output))
    if "**" in pattern:
        return fnmatch.fnmatch(str(real), pattern.replace(f"**{os.sep}", "*"))
    return real.match(pattern)
