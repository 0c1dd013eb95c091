"""The output folder: who may write in it, its history, and the files in it that have gone stale."""

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dqengine.engine.plan import Plan
from dqengine.engine.result import Result
from dqengine.errors import FileError, RulesetError
from dqengine.history import notebook, runs
from dqengine.io import access, files, formats
from dqengine.io.locations import Location, Url, locate
from dqengine.io.qvd import writer
from dqengine.publish import copies, flagged, locking, manifest, replacing, tables
from dqengine.publish.manifest import Manifest
from dqengine.publish.replacing import Output
from dqengine.publish.tables import TableFiles
from dqengine.publish.verdicts import VerdictFile
from dqengine.qlik import scripts
from dqengine.redaction import holds_secret
from dqengine.report import page

RESULT, REPORT = "result.json", "report.html"
HISTORY = (runs.NAME, notebook.NAME, runs.WATCHED)
_REPORT_PATIENCE = 2  # seconds


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._root = path, path.absolute()
        self.history = runs.History(path)
        self.report = VerdictFile(Output(path / REPORT, replacing.is_page), self._report)
        self.result = VerdictFile(Output(path / RESULT, replacing.is_result), lambda result: result.to_json().encode())
        self.script = VerdictFile(
            Output(path / scripts.VERDICT, replacing.begins_with(scripts.VERDICT_START)), self._script
        )
        self._variables: list[str] = []  # of the ruleset's tables, set whether or not the run reaches them
        self._manifest: Manifest | None = None

    def refuse_partial_run(self) -> None:
        """Only a full run writes a history. Its result tells of it too, in case the history was moved away."""
        is_full = os.path.exists(self.history.path)  # noqa: PTH110
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            last = json.loads((self.path / RESULT).read_bytes())
            is_full |= last["partial"] is None and last["status"] != "ERROR"
        if is_full:
            raise RulesetError(f"{self.path} has the outputs of a full run; give a partial run a folder of its own")

    @contextlib.contextmanager
    def claimed(self, partial: bool) -> Iterator[None]:
        """Wait for any other run, and clear up after a killed one."""
        with locking.locked(self.path):
            if partial:
                self.refuse_partial_run()
            self._manifest = Manifest.read(self.path)
            yield

    @property
    def last_certified(self) -> Location | None:
        """Where the last run that wrote here kept its certified set."""
        path = self._manifest.certified if self._manifest else ""
        return locate(path) if isinstance(locate(path), Url) or os.path.isdir(path) else None  # noqa: PTH112

    def add_variables(self, tables: Iterable[str]) -> None:
        self._variables += scripts.table_variables(tables)

    def clear_up(self) -> None:
        copies.complete(self._manifest.copies if self._manifest else {})
        files.remove_quietly(self.path.glob(f".*{files.PARTIAL}"))
        for link in filter(Path.is_symlink, self.path.glob("*")):
            files.remove_leftovers(link)

    def outputs(self) -> Iterator[Output]:
        """The files other than the tables and the verdicts. The history refuses a stranger's file by itself."""
        yield from (self._load_script(name) for name in (scripts.LOAD, scripts.LOAD_CLEAN))
        yield from (Output(self.path / name, replacing.anything) for name in (*HISTORY, manifest.NAME))

    def _load_script(self, name: str) -> Output:
        return Output(self._root / name, replacing.begins_with(scripts.LOAD_START))

    def stage(self, written: TableFiles, result: Result) -> list[Path]:
        """Add the history and the scripts to the batch. Returns the files of the history."""
        batch = written.batch
        if not result.partial:
            written.add_score_table(runs.NAME, self._stage_history(batch, result))
        for name in written.scripts:
            with batch.create(self._root / name) as out:
                out.write(scripts.load(written.statements(name)))
        return [self._root / name for name in HISTORY if self._root / name in batch.staged]

    def _stage_history(self, batch: files.Batch, result: Result) -> list[str]:
        """Write each file of HISTORY with this run added. Returns the fields of the one that Qlik loads."""
        table = self.history.extended(result)
        with batch.create(self._root / runs.NAME, durable=True) as out:
            writer.write(table, self.history.path.stem, out)
        with batch.create(self._root / notebook.NAME, durable=True) as out:
            out.write(self.history.notebook.extended(result).to_json().encode())
        self.history.stage_watched(batch, result)
        return list(table.columns)

    def remove_stale(
        self, written: TableFiles, certified_copies: Sequence[Path], set_at: Location | None
    ) -> list[Path]:
        """Have the batch remove the files of earlier runs that this one does not replace, and return them.

        The manifest is written first, so that the next run can finish the work if this one is killed.
        """
        plan, batch, current = written.plan, written.batch, list(written.staged)
        earlier = self._manifest.tables if self._manifest else self._likely_tables(plan)
        others = sorted(set(earlier).difference(current, [runs.NAME]))
        candidates = [Output(self._root / name, replacing.is_table) for name in others]
        candidates.append(self._load_script(scripts.LOAD_CLEAN))
        stale = replacing.removable(
            candidates, [*batch.staged, *plan.inputs, *plan.fallbacks, *plan.certified.values()]
        )
        for path in stale:
            batch.remove(path)
        listed = [path.relative_to(self._root).as_posix() for path in stale if path.name != scripts.LOAD_CLEAN]
        switching = {str(path.absolute()): str(batch.staged[path].absolute()) for path in certified_copies}
        kept = Manifest(tables=current + listed, copies=switching if len(switching) > 1 else {})
        kept.certified = str(set_at.absolute()) if set_at else ""
        if any(map(holds_secret, [kept.certified, *kept.copies])):
            kept.certified, kept.copies = "", {}
        kept.write(self.path, batch.readers)
        return stale

    def _likely_tables(self, plan: Plan) -> list[str]:
        """With no manifest: whatever a run may have called the ruleset's tables, and those in the last script."""
        loaded = scripts.files_in(self.path / scripts.LOAD)
        tables_before = {file.partition("/")[0] if "/" in file else Path(file).stem for file in loaded}
        stems = {name + part for name in {*plan.checked, *tables_before} for part in ("", *flagged.SPLIT)}
        found = [tables.SEGMENTS]
        if not any(path.name.startswith(tuple(stems)) for path in self.path.glob("*")):
            return found  # so a first run need not import every format
        for ending in (f".{name}{twin}" for name in formats.outputs() for twin in ("", ".qvd")):
            found += [stem + ending for stem in stems]
            found += [f"{stem}/{path.name}" for stem in stems for path in (self.path / stem).glob(f"*{ending}")]
        return found

    def record_failure(self, result: Result, readers: access.Readers) -> None:
        """A run that stopped changes no table, but a history that has begun shows the gap."""
        if self.history.path.exists() and result.tables and not result.partial:
            with contextlib.suppress(FileError), files.Batch(readers) as batch:
                self._stage_history(batch, result)
                batch.commit()
                result.outputs.append(runs.NAME)

    def write_report(self, result: Result, readers: access.Readers) -> None:
        """The report never decides the verdict, so a failure is only noted."""
        result.outputs = [name for name in result.outputs if name not in (REPORT, scripts.VERDICT, RESULT)]
        try:
            self.report.write(result, readers, min(_REPORT_PATIENCE, files.PATIENCE))
            result.outputs.append(REPORT)
        except Exception as error:
            self.report.remove()
            cause = str(error) if isinstance(error, FileError) else f"a fault in dqengine ({type(error).__name__})"
            if (note := f"{REPORT} was not written: {cause}") not in result.notes:
                result.notes.append(note)
        result.outputs += [scripts.VERDICT, RESULT]

    def _report(self, result: Result) -> bytes:
        try:
            return page.document(result, self.history)
        except FileError:  # a damaged history has been reported already
            return page.document(result, None)

    def _script(self, result: Result) -> bytes:
        variables = [*self._earlier_variables, *self._variables]
        return scripts.verdict(result, variables, stopped=scripts.LOAD not in result.outputs)

    @functools.cached_property
    def _earlier_variables(self) -> list[str]:
        return scripts.table_variables_in(self.script.output.path)
