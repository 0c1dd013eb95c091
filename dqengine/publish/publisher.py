"""The order in which a run's files appear.

First every verdict is set to ERROR. The tables are then written under other names, and take their own all together
with the history and the certified scripts. The true verdict comes last.
"""

import contextlib
import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dqengine.engine.marking import Wanted
from dqengine.engine.plan import Plan
from dqengine.engine.result import Result, TableResult
from dqengine.engine.sink import Destination
from dqengine.errors import FileError, RulesetError
from dqengine.io import access, files
from dqengine.io.locations import Location, canonical
from dqengine.publish import replacing, verdicts
from dqengine.publish.copies import Copies
from dqengine.publish.replacing import Output
from dqengine.publish.request import Request
from dqengine.publish.verdicts import VerdictFile
from dqengine.redaction import redacted
from dqengine.table.column import Table

if TYPE_CHECKING:  # a run that writes no tables does not import these
    from dqengine.history.issues import OpenIssues
    from dqengine.publish.certified import CertifiedSet
    from dqengine.publish.flagged import Written
    from dqengine.publish.folder import Folder
    from dqengine.publish.tables import TableFiles


class Publisher(contextlib.ExitStack):
    """It holds the folders' locks until it is closed."""

    def __init__(self, request: Request, result: Result) -> None:
        super().__init__()
        self.request, self.result = request, result
        self.folder: Folder | None = None
        self.certified: CertifiedSet | None = None
        self.tables: TableFiles | None = None
        self._issues: OpenIssues | None = None
        self._batch = files.Batch()
        self._copies = Copies({}, self._batch)
        self._verdicts: list[VerdictFile] = []
        self._set_at: Location | None = None  # where the certified set is, even if this run may not touch it

    @property
    def writes_tables(self) -> bool:
        return bool(self.folder or self.certified)

    @property
    def wanted(self) -> Wanted:
        return Wanted(fingerprints=self._issues is not None, listing=self.request.issues is not None)

    def _unfinished(self) -> Result:
        unfinished = Result(status="ERROR", run_id=self.result.run_id, partial=self.result.partial)
        unfinished.ruleset = self.result.ruleset
        unfinished.add_errors(FileError("unfinished: the run was stopped, or is still going"))
        return unfinished

    def _withdraw(self, *more: VerdictFile) -> None:
        self._verdicts[:0] = more  # result.json is the first to be withdrawn, and the last to be given
        verdicts.write_all(list(more), self._unfinished(), self._batch.readers)

    def refuse_partial_run(self) -> None:
        if self.request.out is not None and self.request.is_partial:
            from dqengine.publish.folder import Folder

            Folder(Path(self.request.out)).refuse_partial_run()

    def claim_folder(self) -> None:
        if self.request.out is None:
            return
        from dqengine.publish.folder import Folder

        folder = Folder(Path(self.request.out))
        self.enter_context(folder.claimed(self.request.is_partial))
        self.folder = folder
        self._withdraw(folder.script, folder.result)
        folder.write_report(self._unfinished(), self._batch.readers)
        folder.clear_up()

    def claim_junit(self) -> None:
        if self.request.junit is not None:
            from dqengine.report import junit

            output = Output(Path(self.request.junit), replacing.begins_with(junit.START))
            files.remove_leftovers(output.path)
            self._withdraw(VerdictFile(output, lambda result: junit.document(result, self.request.fail_on)))

    def claim_workbook(self) -> None:
        if self.request.issues is not None:
            from dqengine.publish import workbook

            verdict = workbook.verdict(path := Path(self.request.issues))
            files.remove_leftovers(path)
            self._withdraw(verdict)
            self.result.workbook = None if verdict.output.is_strangers else redacted(str(path))

    def claim_certified(self, path: Location | None) -> None:
        self._set_at = path
        if path is None or self.request.is_partial or self.result.trial:
            return
        from dqengine.publish.certified import at

        if self.request.out is not None and canonical(path) == canonical(self.request.out):
            raise RulesetError(f"{path} is the output folder; the certified set needs a folder of its own")
        certified = at(path)
        self.enter_context(certified.claimed(self.result.run_id))
        self.certified = certified
        self._withdraw(certified.latest)

    def limit_readers(self, plan: Plan) -> None:
        self._batch.readers = access.readers_of([*plan.inputs, *plan.fallbacks])
        if self.folder:
            self.folder.add_variables(plan.checked)

    def prepare(self, plan: Plan, stems: dict[str, list[str]], log: Output | None) -> None:
        """Refuse the run, before any work, if it could not replace its outputs. `stems` are as for `TableFiles`."""
        if plan.splits and not (self.folder or self._set_at):
            raise RulesetError("split needs an output folder or a certified set")
        outputs = [verdict.output for verdict in self._verdicts] + ([log] if log else [])
        if self.certified:
            outputs += self.certified.outputs()
        if home := self.folder.path if self.folder else self.certified and self.certified.subfolder:
            from dqengine.publish.tables import TableFiles

            self.tables = TableFiles(home, plan, self._batch, self.request.format)
            outputs += [Output(path, replacing.is_table) for path in self.tables.paths(stems)]
        if self.folder:
            outputs += self.folder.outputs()
            with contextlib.suppress(FileError):  # a report that cannot be read will not be written either
                replacing.refuse([self.folder.report.output])
        if self.folder and not plan.portion and any(spec.key for spec in plan.checked.values()):
            from dqengine.history.issues import OpenIssues

            self._issues = OpenIssues(self.folder.path)
            outputs.append(Output(self._issues.path, replacing.anything))  # reading it has refused a stranger's file
        inputs = [*plan.inputs, *plan.ruleset.document.included]
        if self.certified and self.tables:  # a pattern must not come to match the set's files either
            places = (self.certified.subfolder / path.name for path in self.tables.paths({}))
            replacing.refuse_overlap(list(places), inputs)
        paths, compared = [output.path for output in outputs], _only_referred_to(plan)
        replacing.refuse_overlap(paths, compared)
        replacing.refuse_overlap([*paths, *plan.certified.values()], [path for path in inputs if path not in compared])
        replacing.refuse(outputs, plan.fallbacks)  # a certified copy may be a fallback, and no other output may
        if self.folder:
            _ = self.folder.history.stored  # if it is damaged, say so before the work
        if self.tables:
            files.make_folder(self.tables.folder)
            self.callback(self.tables.clear_away)
            self._copies = Copies(plan.certified if self.folder else {}, self._batch)
        self.enter_context(self._batch)

    def destinations(self, name: str, stems: Sequence[str] | None = None) -> Sequence[Destination]:
        assert self.tables
        return self.tables.destinations(name, stems)

    def accept(self, name: str, result: TableResult, receipts: Sequence["Written"], rows: Table | None) -> None:
        assert self.tables
        try:
            if rows and result.status == "PASS" and not (self.result.partial or self.result.trial):
                qvd = receipts[0].for_qlik[0]
                self._copies.stage(name, rows, receipts[0].staged[qvd] if qvd.suffix == ".qvd" else None)
        except BaseException:
            files.remove_quietly(receipts[0].staged.values())
            raise
        self.tables.accept(name, result, receipts)

    def publish(self, plan: Plan) -> None:
        """Give all the data files their names or, if that fails, none of them."""
        result, tables, folder = self.result, self.tables, self.folder
        obstacle = _obstacle(result)
        copies = self._copies.settle(result, obstacle)
        if not folder:
            result.notes += [f"only a run with outputs replaces {name}'s certified copy" for name in plan.certified]
        obstacle = obstacle or ("this run has warnings" if result.exit_status(self.request.fail_on) else None)
        if self._set_at and obstacle:
            result.notes.append(f"the certified set was not replaced: {obstacle}")
        certified = None if obstacle else self.certified
        if tables is None or not (folder or certified):
            return
        tables.note_appended(result)
        tables.write_scores(result)
        history = folder.stage(tables, result) if folder else []
        if self._issues and not result.trial:
            with self._batch.create(self._issues.path, durable=True) as out:
                self._issues.write([name for name, spec in plan.checked.items() if spec.key], out)
            history.append(self._issues.path)
        outputs = [*tables.staged, *tables.scripts] if folder else []
        stale = folder.remove_stale(tables, copies, self._set_at) if folder else []
        if certified:
            certified.stage(tables, result)
        # The history goes first: once large files have been renamed, syncing its folder could wait for them too.
        self._batch.commit(first=history)
        result.outputs = outputs
        result.certified = [redacted(str(path)) for path in copies]
        for emptied in {path.parent for path in stale}:
            with contextlib.suppress(OSError):
                emptied.rmdir()
        if certified:
            result.certified.append(redacted(str(certified.finish([*plan.inputs, *plan.fallbacks]))))

    def recall_previous(self, plan: Plan) -> None:
        """Put what the last run found beside what this one has."""
        if self._issues:
            self._issues.compare(self.result, plan.checked)
        if self.folder and not self.result.partial:
            from dqengine.history import previous

            previous.add_to(self.result, self.folder.history)

    def record_failure(self, plan: Plan | None) -> None:
        """Name the tables that were not checked, and give each an ERROR in the history, so that its trend shows it."""
        self._batch.abandon()  # on a full disk, the verdict needs the room
        result, names = self.result, list(plan.checked) if plan else []
        if self.folder and not plan:
            from dqengine.history import previous

            with contextlib.suppress(FileError):
                names = previous.tables_of_last_run(self.folder.history)
        error = TableResult(status="ERROR")
        result.unchecked = [
            n for n in names if result.tables.get(n, error).status == "ERROR" and n not in result.skipped
        ]
        if self.folder:
            tables = dict.fromkeys(result.unchecked, error) | result.tables
            night = result.model_copy(update={"tables": tables, "now": result.now or dt.datetime.now().astimezone()})
            self.folder.record_failure(night, self._batch.readers)

    def give_verdict(self) -> None:
        if self.folder or self._set_at:
            from dqengine.publish import standing

            on_disk = self._set_at if isinstance(self._set_at, Path) else None
            self.result.standing = standing.outputs(self.result, self.folder.path if self.folder else None, on_disk)
        if self.folder:
            self.folder.write_report(self.result, self._batch.readers)
        verdicts.write_all(self._verdicts, self.result, self._batch.readers)

    def record_alerts(self) -> None:
        if self.folder:
            with contextlib.suppress(FileError):
                self.folder.result.write(self.result, self._batch.readers)


def _only_referred_to(plan: Plan) -> set[Location]:
    """The files of tables with no rules. One may be a certified copy, so that tonight's rows are held against it."""
    checked, others = set[Location](), set[Location]()
    for name, table in plan.tables.items():
        (checked if name in plan.checked or table.source.is_glob else others).update(f.path for f in table.source.files)
    return others - checked


def _obstacle(result: Result) -> str | None:
    """Why this run may certify nothing."""
    obstacles: Mapping[str, object] = {
        "this run is partial": result.partial,
        f"this run is a trial, with another source for {', '.join(result.trial)}": result.trial,
        "this run did not pass": result.status not in ("PASS", "WARN"),
        "this run read a fallback": result.degraded,
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)
