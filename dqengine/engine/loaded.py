"""One partition of a table in memory, as its checks see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dqengine.engine.plan import Plan, Portion, TablePlan
from dqengine.expr.program import Node
from dqengine.expr.vector import Vector
from dqengine.runtime import parallel
from dqengine.table.arrays import NO_INTS, Array
from dqengine.table.clock import Clock
from dqengine.table.codes import Blocks, Plain
from dqengine.table.column import Column, Content
from dqengine.table.reading import Reading, interpret

if TYPE_CHECKING:  # a ruleset that has no expressions does not import their compiler, or SQLite
    from dqengine.expr.compiler import Compiler, Namespace


class Loaded:
    """A partition's input and its derived columns."""

    def __init__(self, run: Plan, plan: TablePlan, everything: bool, portion: Portion, index: int = 0) -> None:
        self.run, self.plan, self.everything, self.index = run, plan, everything, index
        with run.at("tables", plan.name):
            self.table, self.source_rows = plan.read(everything, portion)
        self.columns = dict(self.table.columns)
        self.derived_hazards: dict[str, Array] = {}
        for name in plan.spec.derive:
            with run.at("tables", plan.name, "derive", name):
                self.columns[name], reading = self.derived(name, plan.spec.derive[name].expression)
                self.table.notes += interpret(self.columns[name], reading)

    @property
    def has_secrets(self) -> bool:
        return any(reading.sensitive for reading in self.plan.readings.values())

    @property
    def rows_to_hide(self) -> Array:
        """The malformed rows, if a sensitive cell may have shifted into another column."""
        return self.table.malformed.rows if self.table.malformed and self.has_secrets else NO_INTS

    @property
    def key(self) -> list[Column]:
        """The columns that name a record."""
        return list(dict.fromkeys(map(self.column, self.plan.spec.key or ())))

    def column(self, name: str) -> Column:
        return self.columns[self.plan.names.find(name)]

    @parallel.once
    def namespace(self) -> "Namespace":
        from dqengine.expr.compiler import Namespace

        return Namespace(self.columns, self.run.clock, self.plan.spec.affinity == "numeric")

    def compile(self, source: str) -> "Compiler":
        from dqengine.expr.compiler import Compiler

        return Compiler(self.plan.expressions[source], self.namespace)

    def derived(self, name: str, expression: str) -> tuple[Column, Reading]:
        """A derived column, and how it is to be interpreted."""
        from dqengine.expr import binding

        compiled, reading, rows = self.compile(expression), self.plan.reading(name), self.table.rows
        node, witnesses = compiled.root.node, self.plan.derived_witnesses.get(name)
        vector = Vector.streamed(parallel.ordered(node.evaluate, Blocks(rows)), rows)
        numeric = (witnesses.values.has_number if witnesses else vector.numeric).any()
        content = Content.CELLS if compiled.root.is_date else Content.TYPED if numeric else Content.STRINGS
        sensitive = reading.sensitive or any(source.sensitive for source in node.columns)
        self.namespace.derived[name] = compiled.root.instant
        if vector.hazards is not None:
            self.derived_hazards[name] = vector.hazards
        column = Column(name, binding.to_values(vector), Plain(rows), content)
        return column, replace(reading, sensitive=sensitive, witnesses=witnesses)


@dataclass
class CheckContext:
    """What one check is given of a partition."""

    loaded: Loaded
    finder: "Finder | None" = None

    @property
    def clock(self) -> Clock:
        return self.loaded.run.clock

    @property
    def rows(self) -> int:
        return self.loaded.table.rows

    @property
    def is_partial(self) -> bool:
        return bool(self.loaded.run.portion)

    def column(self, name: str) -> Column:
        return self.loaded.column(name)

    def condition(self, source: str) -> Node:
        return self.loaded.compile(source).condition()

    def found(self) -> Any:
        assert self.finder, "only a check of key or table scope is told of the other rows"
        return self.finder(self)


Finder = Callable[[CheckContext], Any]  # gives a check, on any partition, what the whole table has shown
