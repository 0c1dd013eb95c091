"""Builds comparisons, with SQLite's rules for affinity and collation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from dqengine.expr import operations
from dqengine.expr.binding import Binding
from dqengine.expr.program import Bound, Node, logical, operation
from dqengine.expr.syntax import Syntax
from dqengine.expr.vector import Vector


@dataclass(frozen=True)
class Term:
    """A node, and what a comparison needs to know of where it came from."""

    node: Node
    syntax: Syntax
    affinity: str | None = None  # NUMERIC, TEXT or BLOB
    binding: Binding | None = None  # if it is a column and no more
    is_date: bool = False
    parts: Sequence["Term"] = ()  # of a row value


def connect(operator: str, terms: Sequence[Node]) -> Node:
    return logical(partial(operations.connective, operator == "OR"), *terms)


def negate(node: Node) -> Node:
    return logical(operations.negation, node)


def keyed(node: Node, collation: str | None) -> Node:
    if collation in (None, "BINARY") or node.is_number:
        return node
    return operation(partial(operations.collation_key, collation), node)


def compare(operator: str, left: Term, right: Term) -> Node:
    if left.parts:
        return _compare_rows(operator, left.parts, right.parts)
    if all(instants := [_instants(left), _instants(right)]):  # spares spelling every one of them
        return operation(partial(operations.compare, operator), *filter(None, instants)).giving_numbers()
    left, right = _as_date(left, right), _as_date(right, left)
    affinities = {left.affinity, right.affinity}
    affinity = "NUMERIC" if "NUMERIC" in affinities else "TEXT" if affinities == {"TEXT", None} else None
    collation = left.syntax.collation or right.syntax.collation
    operands = [keyed(_with_affinity(term, affinity), collation) for term in (left, right)]
    operands += [left.node, right.node] if affinity == "TEXT" else []
    return operation(partial(operations.compare, operator), *operands).giving_numbers()


def member(subject: Term, choices: Sequence[Term]) -> Node:
    """The list takes the subject's affinity and collation, unless it is one constant, which SQLite turns into `=`."""
    if subject.parts:
        return connect("OR", [compare("=", subject, choice) for choice in choices])
    subject = _as_date(subject, choices[0]) if all(choice.is_date for choice in choices) else subject
    single = len(choices) == 1 and choices[0].node.is_constant
    collation = subject.syntax.collation or (choices[0].syntax.collation if single else None)
    tested, *listed = (
        keyed(_with_affinity(term, subject.affinity), collation)
        for term in (subject, *(_as_date(choice, subject) for choice in choices))
    )
    tests = [operation(partial(operations.compare, "="), tested, node) for node in listed if not node.is_constant]
    if constants := [node.constant for node in listed if node.is_constant]:
        tests.append(operation(partial(operations.member, Vector.joined(constants)), tested))
    return connect("OR", tests)


def _with_affinity(term: Term, affinity: str | None) -> Node:
    if affinity == "NUMERIC" and not term.node.is_number:
        return operation(operations.numeric_affinity, term.node)
    if affinity == "TEXT" and term.affinity != "TEXT":
        return operation(operations.text_affinity, term.node)
    return term.node


def _instants(term: Term) -> Node | None:
    """A date column with no other cells, as numbers in the order of its ISO texts."""
    binding = term.binding
    return Bound(binding.column, lambda: binding.instants) if binding and binding.holds_only_dates else None


def _as_date(term: Term, other: Term) -> Term:
    """A number that is compared with a date is a Qlik day number."""
    if term.is_date or not other.is_date or term.affinity == "TEXT":
        return term
    if other.binding is None and not (term.binding and term.binding.holds_day_numbers):
        return term
    return replace(term, node=operation(operations.days_to_iso, term.node), affinity=None)


def _compare_rows(operator: str, left: Sequence[Term], right: Sequence[Term]) -> Node:
    pairs = list(zip(left, right, strict=True))
    if operator in ("=", "IS", "<>"):
        return connect("OR" if operator == "<>" else "AND", [compare(operator, *pair) for pair in pairs])
    # A NULL in an earlier part leaves the order unknown, whatever the later parts say.
    decided = [node for pair in pairs[:-1] for node in _deciding(operator[0], *pair)]
    return operation(operations.case, *decided, compare(operator, *pairs[-1]), carries=False).giving_numbers()


def _deciding(operator: str, left: Term, right: Term) -> tuple[Node, Node]:
    equal = operation(partial(operations.has_truth, True), compare("=", left, right))
    return negate(equal), compare(operator, left, right)
