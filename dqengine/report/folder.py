"""The output folder. Its verdict files never vouch for data that another run wrote."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import filelock

from dqengine import parallel
from dqengine.engine.checking import Checked
from dqengine.engine.plan import Plan
from dqengine.engine.result import Result
from dqengine.errors import FileError, counted
from dqengine.formats import export, files
from dqengine.formats.csv import writer as csv_writer
from dqengine.formats.qvd import writer as qvd_writer
from dqengine.qlik import scripts
from dqengine.report import history, page, scores
from dqengine.table.column import Table

Format = Literal["qvd", "parquet", "csv"]
RESULT, VERDICT, REPORT, LOAD = "result.json", "verdict.qvs", "report.html", "load.qvs"
SUMMARY, RULES, SEGMENTS = "DQ_Summary.qvd", "DQ_Rules.qvd", "DQ_Segments.qvd"
LOCK_SECONDS = 60


class Folder:
    def __init__(self, path: Path, table_format: Format, split: bool) -> None:
        self.path, self.format, self.split = path, table_format, split
        self.history = history.History(path)
        self._batch = files.Batch()
        self._statements: dict[str, str] = {}
        self._copies: set[str] = set()

    def table_files(self, table: str) -> list[str]:
        return [f"{table}{part}.{self.format}" for part in ["", *(["_clean", "_quarantine"] if self.split else [])]]

    def outputs(self, tables: Iterable[str]) -> list[Path]:
        own = (RESULT, VERDICT, REPORT, LOAD, SUMMARY, RULES, SEGMENTS, history.NAME)
        return [self.path / name for name in (*own, *(name for table in tables for name in self.table_files(table)))]

    @contextlib.contextmanager
    def claimed(self, unfinished: Result) -> Iterator[None]:
        """Wait for any other run, clear away what a killed one left, and withdraw the last verdict."""
        with contextlib.ExitStack() as stack:
            with files.explained(self.path, "write there"):
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self.path / ".dqengine.lock", timeout=LOCK_SECONDS))
                except filelock.Timeout:
                    raise FileError(f"{self.path}: another run is writing there; wait, or use another folder") from None
                for leftover in self.path.glob(f".*{files.PARTIAL}"):
                    leftover.unlink()
            self.write_verdict(unfinished)
            with self._batch:
                yield

    def write_table(self, plan: Plan, checked: Checked) -> None:
        name, table, notes = checked.name, checked.flagged, checked.result.notes
        whole, *parts = self.table_files(name)
        jobs: list[tuple[str, Table, Checked | None]] = [(whole, table, checked)]
        jobs += zip(parts, table.split(checked.quarantined) if parts else (), [None, None], strict=False)
        # Each has stretches that keep only one core busy.
        parallel.each(lambda job: self._write(*job), jobs)
        if name in plan.certified and checked.result.status == "PASS" and not plan.portion:
            self._stage_copy(name, plan.certified[name], table)
        notes += [
            f'in "{field}", {counted(cells, "cell")} took the first spelling of the same number, as in Qlik'
            for field, cells in checked.result.respelled.items()
        ]
        prefix = plan.checked[name].prefix
        own = {field for field in table.columns if field.startswith(("DQ_", prefix or "DQ_"))} | checked.flags
        self._statements[name] = scripts.load_statement(name, whole, list(table.columns), own)

    def _write(self, file: str, table: Table, checked: Checked | None) -> None:
        name, result = Path(file).stem, checked.result if checked else None
        with self._batch.create(self.path / file) as out:
            if file.endswith(".parquet"):
                export.write_parquet(table, name, out)
            elif file.endswith(".qvd"):
                respelled = qvd_writer.write(table, name, out)
                if result:
                    result.respelled = respelled
            elif (cells := csv_writer.write(table, name, out)) and result:
                result.notes.append(
                    f"{counted(cells, 'cell')} that a spreadsheet would run now begin with an apostrophe"
                )

    def _stage_copy(self, name: str, path: Path, table: Table) -> None:
        with files.explained(path.parent, "write there"):
            path.parent.mkdir(parents=True, exist_ok=True)
            for leftover in files.leftovers(path):
                leftover.unlink()
        self._copies.add(name)
        with self._batch.create(path) as out:
            if self.format != "qvd":
                qvd_writer.write(table, name, out)
                return
            with self._batch.open_staged(self.path / f"{name}.qvd") as flagged:
                shutil.copyfileobj(flagged, out, 1 << 22)

    def finish(self, plan: Plan, result: Result) -> None:
        """Give the data files their names, all together."""
        for name in plan.checked.keys() - self._statements.keys():
            for file in self.table_files(name):
                self._batch.discard(self.path / file)
        sound = result.status in ("PASS", "WARN") and not result.degraded
        for name, path in plan.certified.items():
            if sound and name in self._copies:
                result.certified.append(str(path))
            else:
                self._batch.discard(path)
                result.notes.append(f"the certified copy of {name} was not replaced: that takes a full run that passes")
        tables = {SUMMARY: scores.summary(result), RULES: scores.rules(result)}
        if any(spec.segment_by for spec in plan.checked.values()):
            tables[SEGMENTS] = scores.segments(result)
        if not result.partial:
            tables[history.NAME] = self.history.extended(result)
        for file, table in tables.items():
            self._write(file, table, None)
        written = [name for name in result.tables if name in self._statements]
        statements = [scripts.load_statement(Path(file).stem, file, list(t.columns), ()) for file, t in tables.items()]
        with self._batch.create(self.path / LOAD) as out:
            out.write(scripts.load([*(self._statements[name] for name in written), *statements]))
        self.history.of_table("")  # the report needs the earlier runs, whose file is about to go
        self._batch.commit()
        result.outputs = [*(file for name in written for file in self.table_files(name)), *tables, LOAD]

    def record_failure(self, result: Result) -> None:
        """A run that stopped changes no data file, but a history that has begun shows the gap."""
        if self.history.path.exists() and result.tables and not result.partial:
            with contextlib.suppress(FileError), files.create(self.history.path) as out:
                self.history.of_table("")
                qvd_writer.write(self.history.extended(result), self.history.path.stem, out)
                result.outputs.append(history.NAME)

    def write_verdict(self, result: Result) -> None:
        result.outputs = list(dict.fromkeys([*result.outputs, REPORT, VERDICT, RESULT]))
        try:
            report = page.document(result, self.history)
        except FileError:  # a damaged history has been reported already
            report = page.document(result, None)
        contents = {REPORT: report, VERDICT: scripts.verdict(result), RESULT: result.to_json().encode()}
        # A verdict is given in result.json last, and withdrawn there first.
        for name in reversed(contents) if result.status == "ERROR" else contents:
            try:
                with files.create(self.path / name) as out:
                    out.write(contents[name])
            except FileError:  # on a full disk, no verdict is better than another run's
                for stale in contents:
                    with contextlib.suppress(OSError):
                        (self.path / stale).unlink()
                raise
