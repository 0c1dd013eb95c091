"""A glob with a partition for each file. The files first agree on how each column is to be read."""

import contextlib
import functools
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dqengine import redaction
from dqengine.checks.check import Context
from dqengine.checks.keyed import Key
from dqengine.engine.kept import Kept
from dqengine.engine.loaded import Loaded
from dqengine.engine.locating import relative_paths
from dqengine.engine.partitions import Partitions
from dqengine.engine.plan import Plan, Portion, TablePlan
from dqengine.engine.shuffle import Shuffle, Side
from dqengine.errors import RulesetError
from dqengine.io import collection
from dqengine.io.qvd.symbols import expect_both_halves
from dqengine.runtime import memory, parallel, progress
from dqengine.table import arrays, parsing, witnesses
from dqengine.table.codes import Listed
from dqengine.table.column import Column, Content, Malformed, Table, count_rows
from dqengine.table.reading import Need, spelled_two_ways
from dqengine.table.values import CODE, Held
from dqengine.table.witnesses import Witnesses

T = TypeVar("T")

_TEXT_ROW = 100  # a guess at the bytes in a row of a text file


@dataclass(frozen=True)
class File:
    """One partition. It can be pickled, and is read anew for each task, wherever that runs."""

    run: Plan  # of this file alone
    plan: TablePlan
    index: int
    fields: Sequence[str] | None  # if it is to be written, the columns of all the files
    any_malformed: bool

    def load(self, columns: Collection[str] | None = None) -> Loaded:
        if columns is not None:
            used = {*columns, *self.plan.derived_from}
            plan = replace(self.plan, used=set(map(self.plan.names.find, used)))
            return Loaded(self.run, plan, False, Portion(), self.index)
        loaded = Loaded(self.run, self.plan, self.fields is not None, Portion(), self.index)
        table = loaded.table  # every file's output gets the same columns and flags
        if self.any_malformed and not table.malformed:
            table.malformed = Malformed(arrays.NO_INTS, arrays.NO_INTS, arrays.no_texts(0))
        if self.fields is not None:
            nulls = Held(texts=arrays.no_texts(1)), Listed(np.zeros(table.rows, np.uint8))
            table.columns = {name: table.columns.get(name) or Column(name, *nulls) for name in self.fields}
        return loaded


class Survey(NamedTuple):
    rows: int
    witnesses: dict[str, Witnesses]
    cells: list[str]  # the columns that were read from text
    malformed: str | None  # the note on such rows
    notes: list[str]
    described: list[dict[str, object]]
    kept: Kept | None


class FileByFile(Partitions):
    def __init__(self, shuffle: Shuffle, run: Plan, plan: TablePlan, everything: bool) -> None:
        self.shuffle, self.run, self.plan, self.everything, self.stems = shuffle, run, plan, everything, stems(plan)
        self._ruleset = run.ruleset.model_copy(update={"alerts": []})  # a worker has no need of their secrets
        self._ruleset._document = replace(run.ruleset.document, alert_secrets=set())
        # The files go by a copy of the plan, which takes on the derived columns one by one.
        self._agreed = replace(plan, spec=plan.spec.model_copy(update={"derive": {}}))
        # For each column, the witnesses of the whole table as each file gets them, by the file's position.
        self._witnesses: dict[str, dict[int, Witnesses]] = {}
        self._derived: dict[str, list[Witnesses]] = {}
        self._surveys: list[Survey] = []
        self._fields: list[str] = []
        self._sizes = list(self.source.sizes)  # a text file's is not known before the survey
        self.grain = sum(self._sizes) // len(self._sizes) or self.source.size // (_TEXT_ROW * len(self._sizes))

        decided = [name for name in plan.used if plan.spec.watch or plan.reading(name).need]
        decided += [name for name, reading in plan.readings.items() if reading.type]
        # Parsing a text file again costs far more than keeping its columns, if the disk can spare the room.
        is_text = not any(self._sizes)
        folder = shuffle.folder if is_text and shutil.disk_usage(shuffle.folder).free > 4 * self.source.size else None
        self._surveys = list(self.each("Reading", _survey, plan.names if everything else plan.used, decided, folder))
        self._fields = list(dict.fromkeys(name for survey in self._surveys for name in survey.witnesses))
        self._sizes = [survey.rows for survey in self._surveys]
        self.rows = sum(self._sizes)
        self.grain = self.rows // len(self._surveys)
        plan.described = [described for survey in self._surveys for described in survey.described]
        self._agree([survey.witnesses for survey in self._surveys])
        self._find_clashing_codes()
        self._survey_derived()

    @property
    def sizes(self) -> list[int]:
        return self._sizes

    def notes(self) -> list[str]:
        return [note for survey in self._surveys for note in (*survey.notes, survey.malformed) if note]

    def each(
        self, doing: str, task: Callable[..., T], *arguments: Any, own: Sequence[Any] = ()
    ) -> Generator[T, None, None]:
        work = [
            functools.partial(_on_file, task, file, *arguments, *own[file.index : file.index + 1])
            for file in self._files()
        ]
        largest = max(file.size for file in self.source.files)
        columns = len(self.source.names if self.everything else self.plan.used)
        size = memory.likely_need(largest, max(self._sizes), columns)
        with contextlib.closing(self.shuffle.executor.run(work, size, self.grain)) as results:
            yield from progress.track(results, f"{doing} {self.plan.name}", len(work))

    def by_key(self, columns: Sequence[str], key: Callable[[Context], Key], summarise: Callable[[Key], T]) -> list[T]:
        return self.shuffle.on_keys(summarise, *self.shuffle.send(self, [Side(columns, key)]))

    def agree_on_types(self) -> None:
        if names := [name for name, agreed in self._witnesses.items() if not any(len(w.rows) for w in agreed.values())]:
            self._agree([survey.witnesses for survey in self.each("Reading", _survey, names, names, None)])

    def _files(self) -> Iterator[File]:
        fields, malformed = self._fields if self.everything else None, any(s.malformed for s in self._surveys)
        agreed = self._agreed
        for index in range(len(self.source.files)):
            readings = agreed.readings | {
                name: replace(agreed.reading(name), witnesses=by_file[index])
                for name, by_file in self._witnesses.items()
                if index in by_file
            }
            derived = {name: by_file[index] for name, by_file in self._derived.items()}
            source = self.source.part(index)
            source.kept = self._surveys[index].kept if self._surveys else None
            plan = replace(agreed, source=source, readings=readings, derived_witnesses=derived)
            run = Plan(self._ruleset, self.run.clock, {}, splits=self.run.splits, tables={plan.name: plan})
            yield File(run, plan, index, fields, malformed)

    def _agree(self, found: Sequence[Mapping[str, Witnesses]]) -> None:
        """Merge what each file has found. A text file may lack a column that has no heading."""
        for name in dict.fromkeys(name for own in found for name in own):
            parts = {index: own[name] for index, own in enumerate(found) if name in own}
            merged = witnesses.merged(list(parts.values()), self.plan.reading(name))
            self._witnesses[name] = dict(zip(parts, merged, strict=True))

    def _amend(self, name: str, **changes: Any) -> None:
        self._agreed.readings = self._agreed.readings | {name: replace(self._agreed.reading(name), **changes)}

    def _find_clashing_codes(self) -> None:
        """007 in one file and 7 in another must meet, which no witness can ensure."""
        suspects = []
        for name in (name for name in self._surveys[0].cells if name in self.source.names):
            reading = self._agreed.reading(name)
            shows_codes = (parsing.parse_numbers(self._witnesses[name][0].values.texts).shows & CODE).any()
            if shows_codes and not reading.type and Need.NUMBER not in reading.need:
                suspects.append(name)
                self._amend(name, splits_codes=False)
        sides = [Side([name], functools.partial(Key.of_column, name)) for name in suspects]
        for name, sent in zip(suspects, self.shuffle.send(self, sides), strict=True):
            texts, agreed = pa.concat_arrays(self.shuffle.on_keys(_clashing_spellings, sent)), self._witnesses[name]
            self._witnesses[name] = dict(zip(agreed, witnesses.with_texts([*agreed.values()], texts), strict=True))
            self._amend(name, splits_codes=True)

    def _survey_derived(self) -> None:
        """Each pass takes as many derived columns as do not depend on each other."""
        agreed, derive = self._agreed, self.plan.spec.derive
        waiting = list(derive)
        while waiting:
            names = [waiting.pop(0)]
            while waiting and not {*names} & {*agreed.expressions[derive[waiting[0]].expression].columns}:
                names.append(waiting.pop(0))
            found = list(self.each("Deriving in", _survey_derived, {name: derive[name].expression for name in names}))
            for name in names:
                self._derived[name] = witnesses.merged([part[name] for part in found], agreed.reading(name))
            agreed.spec = agreed.spec.model_copy(update={"derive": {name: derive[name] for name in self._derived}})


def stems(table: TablePlan) -> list[str]:
    """What each file's output is called: its path from the folder that they share, in letters that script can take."""
    named = ["_".join([*folders, collection.stem(Path(name))]) for *folders, name in relative_paths(table.source)]
    return ["".join(c if c.isprintable() else "_" for c in re.sub(r"\$(?=\()|[*?]", "_", name)) for name in named]


def stems_by_table(plan: Plan, written: bool) -> dict[str, list[str]]:
    """The stems of each checked glob, if tables are `written`. Refuses what cannot be done a file at a time."""
    globs = [table for name, table in plan.tables.items() if name in plan.checked and table.source.is_glob]
    for table in globs:
        ((commonest, times),) = Counter(map(str.casefold, stems(table))).most_common(1)
        if written and times > 1:
            raise RulesetError(f'two files of "{table.name}" would both be written as "{commonest}"; rename one')
        if table.spec.certified:
            with plan.at("tables", table.name, "certified"):
                raise RulesetError(
                    "a certified copy is one file, so this table cannot be checked a file at a time; "
                    "put certified: FOLDER at the top of the ruleset instead"
                )
    return {table.name: stems(table) for table in globs if written}


@redaction.scoped
def _on_file(task: Callable[..., T], file: File, *arguments: Any) -> T:
    redaction.hide(*file.run.ruleset.document.secrets)
    return task(file, *arguments)


def _survey(file: File, names: Collection[str], decided: Collection[str], keep_in: Path | None) -> Survey:
    source = file.plan.source
    is_typed = any(source.sizes)  # a file whose header counts its rows also tells what each column holds
    table = source.load(names, limit=0) if is_typed else (source.kept or source.load)(names)
    found = {name: witnesses.none_of(column) for name, column in table.columns.items()}
    if is_typed:
        table = source.load([column.name for column in _needy(table, decided)])
    needy = _needy(table, decided)
    for column in needy:
        expect_both_halves(column.values)
    count_rows(needy)
    kept = Kept.of(table, source.names, keep_in) if keep_in else None
    chosen = parallel.each(lambda column: witnesses.of(column, file.plan.reading(column.name)), needy)
    found |= {column.name: some for column, some in zip(needy, chosen, strict=True)}
    if file.plan.name not in file.run.checked:  # a table with rules has its scan look for damage
        source.verify()
    cells = [name for name, column in table.columns.items() if column.content is Content.CELLS]
    malformed = table.malformed.note() if table.malformed else None
    return Survey(table.rows, found, cells, malformed, table.notes, source.describe(), kept)


def _needy(table: Table, decided: Collection[str]) -> list[Column]:
    """The columns that need witnesses: a text file's cells always, and others only if they are among the `decided`."""
    return [column for name, column in table.columns.items() if column.content is Content.CELLS or name in decided]


def _survey_derived(file: File, expressions: dict[str, str]) -> dict[str, Witnesses]:
    loaded = file.load(file.plan.columns_in(expressions.values()))
    with file.run.at("tables", file.plan.name, "derive"):
        return {name: witnesses.of(*loaded.derived(name, text)) for name, text in expressions.items()}


def _clashing_spellings(key: Key) -> arrays.Texts:
    values = key.columns[0].values
    return values.texts.filter(spelled_two_ways(values.texts, values.numbers, values.traits)[1]).unique()
