"""Rules written as SQLite expressions."""

from dqengine.checks.options import Text
from dqengine.checks.rule import Judge, Rule, RuleContext, Verdicts, by_value
from dqengine.expr.vector import Vector, is_true


class _ExpressionRule(Rule):
    usual_dimension = "consistency"

    @property
    def expressions(self) -> list[str]:
        return [getattr(self, self.kind), *super().expressions]

    def judge(self, context: RuleContext) -> Judge:
        condition = context.condition(self.expressions[0])

        def verdicts(value: Vector) -> Verdicts:
            true = is_true(value)
            return Verdicts(self.verdicts(true if self.kind == "fail_if" else ~true, ~value.known), value.hazards)

        if condition.is_by_value and condition.by_value.hazards is None:
            return by_value(next(iter(condition.columns)), verdicts(condition.by_value).rows)
        return Judge(lambda block: verdicts(condition.test(block)))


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
