"""Rules written as SQLite expressions."""

from dqengine.checks.options import Text
from dqengine.checks.rule import Context, Judge, Rule, Verdicts
from dqengine.expr.operations import is_true
from dqengine.table.codes import Block


class _ExpressionRule(Rule):
    usual_dimension = "consistency"

    @property
    def expressions(self) -> list[str]:
        return [getattr(self, self.kind), *super().expressions]

    def judge(self, context: Context) -> Judge:
        condition = context.condition(self.expressions[0])

        def verdicts(block: Block) -> Verdicts:
            value = condition.test(block)
            true = is_true(value)
            return Verdicts(self.verdicts(true if self.kind == "fail_if" else ~true, ~value.known), value.hazards)

        return Judge(verdicts)


class Require(_ExpressionRule):
    kind = "require"

    require: Text

    def requirement(self) -> str:
        return self.require


class FailIf(_ExpressionRule):
    kind = "fail_if"

    fail_if: Text

    def requirement(self) -> str:
        return f"NOT ({self.fail_if})"
