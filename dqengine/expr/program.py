"""A compiled expression: a graph of operations, evaluated a block at a time."""

from collections.abc import Callable, Sequence
from typing import Self

from dqengine import parallel
from dqengine.expr.vector import Vector
from dqengine.parallel import once
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column


class Node:
    """`apply` takes the block's size and the operands' vectors."""

    def __init__(
        self,
        apply: Callable[..., Vector],
        operands: Sequence["Node"] = (),
        carries: bool = True,
        volatile: bool = False,
    ) -> None:
        self.apply, self.operands = apply, operands
        self.carries = carries  # whether every operand's hazards are the result's too
        self.volatile: bool = volatile or any(operand.volatile for operand in operands)
        self.columns: frozenset[Column] = frozenset().union(*(operand.columns for operand in operands))
        self.is_number = False  # whether it is sure to give a number or NULL
        self.is_logical = False  # whether it needs only its operands' truth
        self.runs_in_sqlite = False
        self.sql: list[str | Node] | None = None  # how SQLite computes it from other nodes, if SQLite does

    def giving_numbers(self, sure: bool = True) -> Self:
        self.is_number = sure
        return self

    @property
    def is_constant(self) -> bool:
        return not self.columns and not self.volatile

    @property
    def is_by_value(self) -> bool:
        """Whether it depends on one column alone, and that has fewer values than rows."""
        return len(self.columns) == 1 and not self.volatile and all(c.values.size < c.rows for c in self.columns)

    @once
    def constant(self) -> Vector:
        return self._compute(Block(0, 1), True, {}).widened()

    @once
    def by_value(self) -> Vector:
        (column,) = self.columns
        if len(blocks := Blocks(size := column.values.size)) == 1:
            return self._compute(blocks[0], True, {})
        return Vector.streamed(parallel.ordered(lambda block: self._compute(block, True, {}), blocks), size)

    def evaluate(self, block: Block) -> Vector:
        return self.test(block).widened()

    def test(self, block: Block) -> Vector:
        """For a caller that needs only its truth."""
        return self._value(block, False, {})

    def _value(self, block: Block, by_value: bool, memo: dict["Node", Vector]) -> Vector:
        """For a block of rows or, with `by_value`, of the one column's values."""
        if self.is_constant:
            return self.constant.repeated(block.size)
        if self not in memo:
            memo[self] = (
                self._gather(block) if self.is_by_value and not by_value else self._compute(block, by_value, memo)
            )
        return memo[self]

    def _gather(self, block: Block) -> Vector:
        (column,), known = self.columns, self.by_value
        hazards = None if known.hazards is None else column.gather(known.hazards, block)
        return Vector(column.gather(known.kinds, block), column.gather(known.bits, block), known.pool, hazards)

    def _compute(self, block: Block, by_value: bool, memo: dict["Node", Vector]) -> Vector:
        operands = [operand._value(block, by_value, memo) for operand in self.operands]
        result = self.apply(block.size, *(operands if self.is_logical else map(Vector.widened, operands)))
        for operand in operands if self.carries else ():
            result = result.marked(operand.hazards)
        return result


class Constant(Node):
    def __init__(self, value: Vector, sql: str | None = None) -> None:
        super().__init__(lambda _: value)
        self.is_number, self.sql = value.pool is None, None if sql is None else [sql]


class Bound(Node):
    """A column's values, which are made only if something reads them."""

    def __init__(self, column: Column, values: Callable[[], Vector]) -> None:
        super().__init__(lambda _: values())
        self.columns = frozenset([column])

    @once
    def by_value(self) -> Vector:
        return self.apply(0)

    def _compute(self, block: Block, by_value: bool, memo: dict[Node, Vector]) -> Vector:
        return self.by_value.take(slice(block.start, block.stop)) if by_value else self._gather(block)


def operation(function: Callable[..., Vector], *operands: Node, carries: bool = True) -> Node:
    return Node(lambda _, *vectors: function(*vectors), operands, carries)


def logical(function: Callable[..., Vector], *operands: Node) -> Node:
    """An operation on conditions. It decides for itself which of their hazards matter."""
    node = operation(function, *operands, carries=False).giving_numbers()
    node.is_logical = True
    return node
