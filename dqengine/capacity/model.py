"""Counts the work and the memory of checking one table, by following what the engine does with each column."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal, get_args

from dqengine.capacity.sketch import ColumnSketch, Sketch
from dqengine.checks.keys import Exists, Unique
from dqengine.checks.rule import Rule, ValueRule
from dqengine.engine.plan import TablePlan
from dqengine.expr import functions, texts
from dqengine.expr.expression import Expression
from dqengine.expr.syntax import Syntax
from dqengine.table.codes import BLOCK_ROWS
from dqengine.table.column import find_name

Stage = Literal["read", "values", "rows", "write"]
STAGES: tuple[Stage, ...] = get_args(Stage)

_CACHE = 400_000  # the bytes that lookups can range over before they slow down
_ROWS = "rows"  # the chain of the passes over the rows


def _far(size: float) -> float:
    """How much of a miss of the cache a lookup among this many bytes costs."""
    return min(1.5, math.log(max(size / _CACHE, 1), 8))


def _hashed(count: float) -> float:
    """Large hash tables are slower for each key."""
    return count * max(1, count / 2e6) ** 0.3


class Demand:
    """What one table needs. The work of one chain is done in order, and only its sliced steps use several threads."""

    def __init__(self, plan: TablePlan, sketch: Sketch) -> None:
        self.plan, self.sketch, self.rows = plan, sketch, sketch.rows
        self.work: dict[Stage, dict[tuple[str, bool], Counter[str]]] = {stage: defaultdict(Counter) for stage in STAGES}
        self.kept: dict[Stage, float] = dict.fromkeys(STAGES, 0)  # bytes held from then on
        self.passing: dict[Stage, list[float]] = {stage: [] for stage in STAGES}  # bytes held by one step
        self.block_bytes = self.output_bytes = 0.0
        self.columns = dict(sketch.columns)
        self._done: set[tuple[str, str]] = set()
        self._scanned: set[str] = set()

    def seconds(self, stage: Stage, costs: Mapping[str, float], cores: float) -> float:
        cores = 1 if self.rows / max(self.sketch.files, 1) < 20_000 else cores
        total, chains = 0.0, dict[str, float]()
        for (chain, sliced), units in self.work[stage].items():
            total += (time := sum(costs[unit] * count for unit, count in units.items()) / 1e9)
            chains[chain] = chains.get(chain, 0) + time / (cores if sliced else 1)
        return max([total / cores, *chains.values()])

    def new_bytes(self, stage: Stage) -> float:
        """The memory that it touches for the first time, in the process and in the file cache."""
        return self.kept[stage] + max(self.passing[stage], default=0) + self.output_bytes * (stage == "write")

    def peak(self, stage: Stage, threads: int) -> float:
        """The largest step, and half of those that other threads may be in."""
        largest, *others = [*sorted(self.passing[stage], reverse=True), 0][:threads]
        blocks = threads * self.block_bytes if stage in ("rows", "write") else 0
        return sum(self.kept[s] for s in STAGES[: STAGES.index(stage) + 1]) + largest + sum(others) / 2 + blocks

    def _do(self, stage: Stage, chain: str, count: float, units: Mapping[str, float], sliced: bool = False) -> None:
        self.work[stage][chain, sliced or chain == _ROWS].update({unit: count * each for unit, each in units.items()})

    def _first(self, step: str, name: str) -> bool:
        first = (step, name) not in self._done
        self._done.add((step, name))
        return first

    def column(self, name: str) -> tuple[str, ColumnSketch]:
        return (found := find_name(name, self.plan.names)), self.columns[found]

    # Reading

    def read(self, names: Iterable[str]) -> None:
        sketch, names = self.sketch, [name for name in names if name in self.sketch.columns]
        self._do("read", "files", sketch.files, {"field of a file": len(sketch.columns)})
        if sketch.format == "csv":
            self._do("read", "files", 1, {"text byte": sketch.bytes, "cell": self.rows * len(sketch.columns)})
        tables = sum(self._read_cells(name, self.columns[name]) for name in names) if sketch.format != "qvd" else 0
        self.passing["read"].append(
            tables + min(4 * sketch.bytes, {"csv": 25e6, "parquet": 90e6}.get(sketch.format, 0))
        )
        for name, derivation in self.plan.spec.derive.items():
            rows = self._expression(self.plan.expressions[derivation.expression])
            self.columns[name] = ColumnSketch("decimal", rows, self.rows, 0, 8, math.inf)
            self._do("values", name, self.rows, {"value test": 4})
            self.kept["values"] += 12 * self.rows
            self.passing["values"].append(28 * self.rows)

    def _read_cells(self, name: str, column: ColumnSketch) -> float:
        """Returns the bytes of its hash table."""
        is_csv, rows, values = self.sketch.format == "csv", self.rows, column.values
        if self.sketch.format == "parquet":
            self._do(
                "read",
                "files",
                rows,
                {"parquet text": 1, "text byte": column.text_bytes} if column.kind == "text" else {"parquet cell": 1},
            )
        if not is_csv and column.kind != "text":
            self._do("read", name, values, {"value test": 1 + 4 * (column.kind == "date")})
            self.kept["read"] += (
                rows * (5 if column.kind == "date" and column.is_dense else 9) * (self.sketch.format == "parquet")
            )
            self.kept["read"] += values * (2 if column.kind == "decimal" else 10)
            return 0
        if values >= rows and column.kind == "whole" and column.text_bytes <= 11:
            self._do("read", name, rows, {"lookup": 2})
            self.kept["read"] += 9 * rows
            return 0
        far = (
            0
            if values >= rows
            else min(1, math.log(max(values, 2000) / 2000) / math.log(250)) * (1 + (column.text_bytes > 11))
        )
        self._do("read", name, rows, {"lookup": 1, "far lookup": far})
        self._do("read", name, values, {"new text": 1 if values >= rows else 4, "symbol byte": column.text_bytes})
        code_bytes = 4 if not is_csv else 0 if values >= rows else math.ceil(math.log2(max(values, 2))) / 8
        self.kept["read"] += rows * code_bytes + values * (column.text_bytes + 9 + 10 * is_csv)
        if is_csv:
            self._do(
                "values",
                name,
                values,
                {
                    "number parsed": 1,
                    "word read": column.kind in ("text", "date"),
                    "date parsed": column.kind == "date",
                },
                sliced=True,
            )
            self.passing["values"].append(values * (45 if column.kind in ("text", "date") else 6))
        return (
            values * column.text_bytes * 0.4 if values >= rows else 16 * 2 ** math.ceil(math.log2(max(values, 1) * 1.6))
        )

    def _decode(self, name: str, texts: bool = False) -> None:
        column = self.columns[name]
        if self.sketch.format != "qvd" or name not in self.sketch.columns:
            return
        is_text, copies = column.kind == "text", 1 + (self.sketch.files > 1)
        passes = int(self._first("decode", name))
        self.kept["values"] += passes * column.values * 11 * copies
        if (is_text or texts) and column.text_bytes and self._first("texts", name):
            self.kept["values"] += column.values * (column.text_bytes + 8) * copies
            passes += not is_text
        self._do("values", name, passes * column.values, {"symbol": 1, "symbol byte": column.symbol_bytes})
        self._do("values", "files", passes * self.sketch.files, {"field of a file": 1})

    def _numbers(self, name: str) -> None:
        """Whether a spelling is a date's, or shows decimals, is seen by parsing it."""
        column = self.columns[name]
        self._decode(name, texts=column.kind == "decimal")
        if (
            self.sketch.format == "qvd"
            and column.kind == "decimal"
            and column.text_bytes
            and self._first("traits", name)
        ):
            self._do("values", name, column.values, {"number parsed": 1}, sliced=True)

    def _spellings(self, name: str) -> None:
        self._decode(name, texts=True)
        if not (column := self.columns[name]).text_bytes and self._first("spell", name):
            self._do("values", name, column.values, {"symbol written": 2}, sliced=True)
            self.kept["values"] += 20 * column.values

    def _count(self, name: str) -> None:
        if self._first("count", name):
            units = {"code": 1, "record byte": self._record_bytes}
            self._do("values", name, self.rows, units | self._lookup(name, 4), sliced=True)
            self.kept["values"] += 4 * self.columns[name].values

    @property
    def _record_bytes(self) -> float:
        return self.sketch.bytes / max(self.rows, 1) if self.sketch.format == "qvd" else 0

    def _lookup(self, name: str, size: int) -> dict[str, float]:
        """By a row's code, among items of this size. The codes of a column that never repeats are in order."""
        values = self.columns[name].values
        return {"gather": 1, "far gather": _far(values * size) * (values < 0.8 * self.rows)}

    def _repeats(self, name: str, stage: Stage = "values") -> None:
        self._decode(name)
        if self._first("repeats", name):
            column = self.columns[name]
            unit = "text key" if column.kind == "text" else "close key" if column.is_dense else "scattered key"
            self._do(
                stage,
                name,
                _hashed(column.values) if unit == "scattered key" else column.values,
                {unit: 1, "text byte passed": column.text_bytes * (column.kind == "text")},
            )
            repeated = max(0, column.values - column.distinct)
            self._do(stage, name, repeated, {"joined number": 1})
            self.kept[stage] += 8 * repeated
            self.passing[stage].append(column.values * {"text key": 20, "close key": 1, "scattered key": 8}[unit])

    # Rules

    def check(self, others: Mapping[str, "Demand"]) -> None:
        spec = self.plan.spec
        for rule in spec.rules.values():
            self._do("rows", "rules", 1, {"rule": 1})
            self._do("rows", _ROWS, self.rows, {"verdict": 1})
            for source in rule.expressions:
                self._expression(self.plan.expressions[source])
            self._rule(rule, others)
        for name, _ in (self.column(r.column) for gate in spec.gates.values() for r in gate.reads if not r.table):
            self._numbers(name)
            self._count(name)
            self._do("values", name, self.columns[name].values, {"value test": 3})
        if spec.deduplicate:
            self._unique([self.column(name)[0] for name in spec.deduplicate.key])
            distinct = math.prod(self.column(name)[1].distinct for name in spec.deduplicate.key)
            repeated = self.rows * min(1, max(0.002, 2 * (1 - distinct / max(self.rows, 1))))
            self._do("rows", "deduplicate", repeated, {"ranked row": 1})
            self.passing["rows"].append(60e6 + 3 * self.rows + 120 * repeated)
        if spec.segment_by:
            self._count(self.column(spec.segment_by)[0])
        self._do("rows", _ROWS, self.rows, {"code": len(self._scanned), "record byte": (record := self._record_bytes)})
        self.kept["rows"] += (len(spec.rules) + 4) * self.rows / 8
        self.block_bytes = min(32e6, min(self.rows, BLOCK_ROWS) * (record + 8 * len(self._scanned) + 40))

    def _rule(self, rule: Rule, others: Mapping[str, "Demand"]) -> None:
        names = [self.column(read.column)[0] for read in rule.reads if not read.table]
        self._scanned.update(names)
        if len(names) == 1:
            self._do("rows", _ROWS, self.rows, self._lookup(names[0], 1))
        if isinstance(rule, Unique):
            self._unique(names)
        elif isinstance(rule, Exists):
            self._exists(names, (parent := others[rule.table]), [parent.column(n)[0] for n in rule.parent_names])
        elif isinstance(rule, ValueRule):
            self._value_rule(rule, names[0])
        else:
            for name in names:
                self._numbers(name)
                self._do("values", name, self.columns[name].values, {"value test": 1})
                self._gather(name)
                self._do("rows", _ROWS, self.rows, {"operation": 0.5})

    def _value_rule(self, rule: ValueRule, name: str) -> None:
        column = self.columns[name]
        self._do("values", name, column.values, {"value test": 3 if rule.kind == "fresh" else 1})
        self.kept["values"] += 2 * column.values
        self.passing["values"].append((20 if rule.kind == "fresh" else 4) * column.values)
        if rule.kind in ("range", "type"):
            self._numbers(name)
        elif rule.kind in ("required", "fresh", "not_future"):
            self._decode(name, texts=rule.kind == "fresh")
            self._do(
                "values",
                name,
                column.values * (rule.kind == "fresh" and self.sketch.format == "qvd" and bool(column.text_bytes)),
                {"date parsed": 1},
                sliced=True,
            )
        else:
            self._spellings(name)
            scan = {"regex": 1, "regex byte": column.text_bytes}
            passed = {"value test": 2, "text byte passed": column.text_bytes}
            self._do("values", name, column.values, scan if rule.kind in ("pattern", "format") else passed, sliced=True)

    def _unique(self, names: list[str]) -> None:
        for name in names:
            self._repeats(name)
        if len(names) > 1:
            self._composite(names, names[0], self.rows)
        else:
            self._count(names[0])
            self._do("values", names[0], self.columns[names[0]].values, {"value test": 2})
            self.kept["values"] += 2 * self.columns[names[0]].values

    def _composite(self, names: list[str], chain: str, rows: float) -> None:
        self._do("values", chain, 1, {"key part": rows * len(names), "scattered key": _hashed(rows)})
        self.kept["values"] += 2 * rows
        self.passing["values"].append(rows * (4 * len(names) + 20))

    def _exists(self, names: list[str], parent: "Demand", parent_names: list[str]) -> None:
        for name, parent_name in zip(names, parent_names, strict=True):
            mine, theirs = self.columns[name], parent.columns[parent_name]
            for demand, column in ((self, name), (parent, parent_name)):
                demand._decode(column)
                demand._count(column)
            both, is_text = mine.values + theirs.values, mine.kind == "text"
            units = {"joined text": 1, "text byte passed": 3 * mine.text_bytes} if is_text else {"joined number": 1}
            for sliced in (False, True):  # the table is built by one thread, and searched by all
                self._do("values", name, both * (0.3 + 0.4 * sliced) * min(len(names), 2), units, sliced)
            self.kept["values"] += 3 * mine.values
            self.passing["values"].append(16 * mine.values + theirs.values * (mine.text_bytes + 22 if is_text else 14))
        if len(names) > 1:
            self._composite(names, names[-1], self.rows + parent.rows)

    def _gather(self, name: str) -> None:
        self._scanned.add(name)
        self._do("rows", _ROWS, self.rows, self._lookup(name, 8))

    def _expression(self, expression: Expression) -> float:
        """Returns about how many different values it has."""

        def visit(part: Syntax, in_sqlite: bool) -> set[str]:
            name = part.text if part.kind == "call" else part.kind
            is_call = part.kind == "call" and name not in functions.WITHOUT_SQLITE
            is_sqlite = name not in texts.NAMES and (is_call or name in ("->", "->>", *functions.BITWISE))
            below = [visit(operand, is_sqlite or (in_sqlite and name in texts.NAMES)) for operand in part.operands]
            names = {expression.resolved[part]} if part.kind == "name" else set().union(*below)
            if part.kind == "name":
                self._bind(expression.resolved[part], in_sqlite)
            elif names:
                count = min(self.rows, math.prod(self.columns[name].values for name in names))
                rows = count if len(names) == 1 else self.rows
                self._do("rows", _ROWS, rows, {"operation": max(1, len(part.operands) - 1)})
                if name in texts.NAMES and not in_sqlite:
                    self._do("rows", _ROWS, rows, {"text operation": 1})
                if is_sqlite and not in_sqlite:  # once for each distinct input in a block
                    count *= 1 if len(names) == 1 else min(self.rows / BLOCK_ROWS + 1, self.rows / max(count, 1))
                    self._do("rows", "sqlite", count, {"sqlite": (1 + len(names)) / 2})
                    self._do("rows", _ROWS, rows, {"text key": 1})
                for (column,) in (some for some in below if len(some) == 1 < len(names)):
                    self._gather(column)
            return names

        if len(names := visit(expression.tree, False)) == 1:
            self._gather(*names)
        return min(self.rows, math.prod(self.columns[name].distinct for name in names))

    def _bind(self, name: str, spelled: bool) -> None:
        column = self.columns[name]
        self._numbers(name)
        if self._first("bind", name):
            self._do(
                "values",
                name,
                column.values,
                {"date bound": 1} if column.kind == "date" else {"value test": 2},
                sliced=True,
            )
            self.kept["values"] += column.values * (2 if column.kind == "decimal" else 10)
        if spelled and column.kind == "date" and self._first("iso", name):
            self._do("values", name, column.values, {"symbol written": 4})
            self.kept["values"] += 36 * column.values

    # Writing

    def write(self) -> None:
        spec, sketch = self.plan.spec, self.sketch
        flags = len(spec.rules) + 1 + bool(self.plan.expressions) + bool(spec.deduplicate)
        is_copied, symbols = sketch.format == "qvd" and sketch.files == 1, 0.0
        for name, column in self.columns.items():
            self._repeats(name, "write")
            if self._first("count", name):
                self._do("rows", _ROWS, self.rows, {"code": name not in self._scanned} | self._lookup(name, 4))
                self.kept["rows"] += 4 * column.values
            symbols += column.distinct * column.symbol_bytes
            if not is_copied or name in spec.derive:
                self._decode(name, texts=True)
                self._do("write", _ROWS, column.distinct, {"symbol written": 1, "symbol byte": column.symbol_bytes})
                self._do("write", _ROWS, self.rows, {"code": 1, "code written": 1} | self._lookup(name, 4))
                self.kept["write"] += column.distinct * column.symbol_bytes + 5 * column.values
        packed = {name: column for name, column in self.columns.items() if not is_copied or name in spec.derive}
        bits = replace(sketch, columns=packed).record_bits + flags
        self.output_bytes = symbols + is_copied * sketch.bytes + self.rows * math.ceil(bits / 8)
        self._do("write", "files", flags + len(self.columns), {"field written": 1})
        self._do("write", _ROWS, self.rows * flags, {"flag written": 1})
        self._do("write", _ROWS, self.output_bytes - symbols, {"record byte": 2})
        self._do("write", "files", self.output_bytes, {"byte written": 1})
