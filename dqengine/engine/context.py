"""A run's loaded tables, as its rules see them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dqengine import parallel
from dqengine.engine.plan import Plan, TablePlan
from dqengine.expr import binding
from dqengine.expr.compiler import Compiler, Scope
from dqengine.expr.program import Node
from dqengine.expr.vector import Vector
from dqengine.table.arrays import Array
from dqengine.table.clock import Clock
from dqengine.table.codes import Blocks, Plain
from dqengine.table.column import Column, Origin, Table, find_name
from dqengine.table.reading import Reading, interpret


class Loaded:
    """A table's input and its derived columns."""

    def __init__(self, run: Plan, plan: TablePlan, everything: bool) -> None:
        self.plan = plan
        with run.at("tables", plan.name):
            self.table: Table = plan.read(everything)
        self.columns = dict(self.table.columns)
        self.scope = Scope(self.columns, run.clock, plan.spec.affinity == "numeric")
        self.derived_hazards: dict[str, Array] = {}
        for name, derivation in plan.spec.derive.items():
            with run.at("tables", plan.name, "derive", name):
                self._derive(name, self.compile(derivation.expression))

    def compile(self, source: str) -> Compiler:
        return Compiler(self.plan.expressions[source], self.scope)

    def _derive(self, name: str, compiled: Compiler) -> None:
        vector = Vector.joined(parallel.each(compiled.root.node.evaluate, Blocks(self.table.rows)))
        self.columns[name] = column = Column(name, binding.to_values(vector), Plain(self.table.rows))
        reading = self.plan.readings.get(name, self.plan.default)
        if compiled.root.is_date:
            column.origin = Origin.CELLS
            reading = Reading(reading.zone, reading.need)
        elif not vector.numeric.any():
            column.origin = Origin.STRINGS
        self.table.notes += compiled.notes + interpret(column, reading)
        if vector.hazards is not None:
            self.derived_hazards[name] = vector.hazards


@dataclass
class RuleContext:
    own: Loaded
    load: Callable[[str], Loaded]
    compiled: dict[str, Compiler] = field(default_factory=dict)

    @property
    def clock(self) -> Clock:
        return self.own.scope.clock

    def column(self, name: str, table: str | None = None) -> Column:
        loaded = self.load(table) if table else self.own
        return loaded.columns[find_name(name, loaded.plan.names)]

    def condition(self, source: str) -> Node:
        if source not in self.compiled:
            self.compiled[source] = self.own.compile(source)
        return self.compiled[source].condition()


class Tables:
    """Loads each table once."""

    def __init__(self, plan: Plan, whole: Mapping[str, bool]) -> None:
        self.plan, self.whole = plan, whole
        self.loaded: dict[str, Loaded] = {}

    def __call__(self, name: str) -> Loaded:
        if name not in self.loaded:
            self.loaded[name] = Loaded(self.plan, self.plan.tables[name], self.whole[name])
        return self.loaded[name]

    def keep_only(self, names: set[str]) -> None:
        self.loaded = {name: loaded for name, loaded in self.loaded.items() if name in names}
