"""The table files of one run, and the script that loads them. They stay in a batch until the run is published."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from dqengine.engine import runner
from dqengine.engine.plan import Plan
from dqengine.engine.result import Result, TableResult
from dqengine.errors import DQError, counted
from dqengine.history import scores
from dqengine.io import files
from dqengine.publish import flagged, replacing
from dqengine.publish.flagged import Destination, Written
from dqengine.qlik import model_tables, scripts
from dqengine.runtime import memory, trace

SUMMARY, RULES, SEGMENTS = "DQ_Summary.qvd", "DQ_Rules.qvd", "DQ_Segments.qvd"


class TableFiles:
    def __init__(self, folder: Path, plan: Plan, batch: files.Batch, table_format: str) -> None:
        self.folder, self.plan, self.batch, self.format = folder, plan, batch, table_format
        self._root = folder.absolute()  # a worker may have another working folder
        self._written: dict[str, Sequence[Written]] = {}
        self._scores: dict[str, list[str]] = {}  # by file, its fields
        self._subfolders: set[Path] = set()

    def destinations(self, name: str, stems: Sequence[str] | None = None) -> list[Destination]:
        """Where a table goes. With stems it goes to a folder, which has a file for each."""
        found = self._destinations(name, stems)
        for subfolder in (path.parent for path in found[0].paths) if stems else ():
            files.make_folder(subfolder)
            self._subfolders.add(subfolder)
        return found

    def _destinations(self, name: str, stems: Sequence[str] | None) -> list[Destination]:
        names = [name + part for part in ("", *(flagged.SPLIT if self.plan.splits else ()))]
        endings = [f"/{stem}.{self.format}" for stem in stems] if stems else [f".{self.format}"]
        return [Destination([self._root / (n + end) for n in names], names, self.batch.readers) for end in endings]

    def paths(self, stems: dict[str, list[str]]) -> Iterator[Path]:
        """Every file that may be written, given the stems of the tables that go a file at a time."""
        for name in self.plan.checked:
            for destination in self._destinations(name, stems.get(name)):
                yield from (*destination.paths, *destination.twins)
        yield from map(self._dimension_path, self._dimensions())
        yield from (self._root / file for file in (SUMMARY, RULES, SEGMENTS))

    def accept(self, name: str, result: TableResult, parts: Sequence[Written]) -> None:
        """Take over a checked table's files."""
        self._written[name] = parts
        respelled: Counter[str] = Counter()
        for part in parts:
            respelled.update(part.changes.respelled)
            for path, partial in part.staged.items():
                self.batch.adopt(path, partial)
        result.respelled = dict(respelled)
        if defused := sum(part.changes.defused for part in parts):
            result.notes.append(f"{counted(defused, 'cell')} that a spreadsheet would run now begin with an apostrophe")
        result.notes += [
            f'in "{field}", {counted(cells, "cell")} took the first spelling of the same number, as in Qlik'
            for field, cells in respelled.items()
        ]
        result.notes += self._note_strangers([path for part in parts for path in part.staged])

    def _note_strangers(self, ours: list[Path]) -> Iterator[str]:
        for subfolder in sorted({path.parent for path in ours} - {self._root}):
            others = sorted(set(subfolder.glob(f"*.{self.format}")).difference(ours))
            if others := [path for path in others if replacing.Output(path, replacing.is_table).is_strangers]:
                yield (
                    f"the folder {subfolder.name} also has {counted(len(others), 'file')} from elsewhere, "
                    f"such as {others[0].name}; load.qvs leaves those out, but a wildcard would not"
                )

    def _dimensions(self) -> list[str]:
        """The model's tables that have no rules, and that the engine therefore does not write."""
        specs = self.plan.ruleset.tables
        return [name for name in model_tables.members(self.plan.ruleset) if not specs[name].is_checked]

    def _dimension_path(self, name: str) -> Path:
        path = self._root / f"{name}.qvd"
        is_input = replacing.among([path], [*self.plan.inputs, *self.plan.fallbacks])
        return path.with_stem(f"{name}_copy") if is_input else path

    def write_dimensions(self, result: Result) -> None:
        for name in () if result.skipped else self._dimensions():
            trace.event("stage", logging.DEBUG, table=name, stage="write")
            path = self._dimension_path(name)
            try:
                with memory.explained():
                    table = model_tables.read_whole(self.plan, name)
                    table.lineage += runner.lineage(self.plan.tables[name], "no rules")
                    written = flagged.write_table(self.batch, path, name, table)
            except DQError as error:
                self.batch.discard(path)
                result.add_errors(error, name)
                if self.plan.ruleset.on_error == "stop":
                    raise
                continue
            written.staged, written.for_qlik = {path: self.batch.staged[path]}, [path]
            self._written[name] = [written]

    def note_appended(self, result: Result) -> None:
        linking = model_tables.links(
            self.plan.ruleset, {name: parts[0].fields for name, parts in self._written.items()}
        )
        result.notes += [
            f"load.qvs appends {', '.join(rest)} to {first}, as they have the same fields; "
            "to load only some tables, give those layer: model"
            for first, *rest in model_tables.appended(linking)
            if rest
        ]

    def write_scores(self, result: Result) -> None:
        tables = {SUMMARY: scores.summary(result), RULES: scores.rules(result)}
        if any(spec.segment_by for spec in self.plan.checked.values()):
            tables[SEGMENTS] = scores.segments(result)
        for file, table in tables.items():
            self.add_score_table(
                file, flagged.write_table(self.batch, self._root / file, Path(file).stem, table).fields
            )

    def add_score_table(self, file: str, fields: list[str]) -> None:
        self._scores[file] = fields

    @property
    def staged(self) -> dict[str, Path]:
        """By its final name within the folder, where each file is now."""
        tables = (self._written[name] for name in self.plan.ruleset.tables if name in self._written)
        names = [*(self._relative(path) for parts in tables for part in parts for path in part.staged), *self._scores]
        return {name: self.batch.staged[self._root / name] for name in names}

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def statements(self, script: str, subfolder: str = "") -> list[str]:
        """What one of the load scripts consists of."""
        chosen = -1 if script == scripts.LOAD_CLEAN else 0
        model = {
            name: [scripts.Stored(subfolder + self._relative(part.for_qlik[chosen]), part.fields) for part in parts]
            for name, parts in self._written.items()
        }
        others = [scripts.Stored(subfolder + file, fields) for file, fields in self._scores.items()]
        return scripts.load_statements(self.plan.ruleset, model, others)

    @property
    def scripts(self) -> list[str]:
        return [scripts.LOAD, *([scripts.LOAD_CLEAN] if self.plan.splits else [])]

    def clear_away(self) -> None:
        """Remove what killed or abandoned workers left."""
        for subfolder in self._subfolders:
            files.remove_quietly(subfolder.glob(f".*{files.PARTIAL}"))
