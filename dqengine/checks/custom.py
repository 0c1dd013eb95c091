"""Rules that users write in Python. A ruleset only names them, and so never runs code by itself."""

import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
import numpy.ma  # users' code gets the real module, and not the stand-in of `runtime.startup`
import pyarrow as pa

from dqengine.checks.options import Text
from dqengine.checks.rule import RULES, Dimension, ValueRule
from dqengine.errors import Quoting, RulesetError
from dqengine.io import export
from dqengine.runtime.models import BeforeValidator, Field
from dqengine.table import arrays, equality
from dqengine.table.arrays import Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column
from dqengine.table.reading import Need

F = TypeVar("F", bound=Callable[..., Any])

ENTRY_POINTS = "dqengine.rules"


class CustomRule(ValueRule):
    function: ClassVar[Callable[..., Any]]

    @property
    def need(self) -> Need:
        return Need.VALUE

    @property
    def arguments(self) -> dict[str, Any]:
        """The keys that the ruleset gives besides the column and the options of every rule."""
        own = {name: field.alias for name, field in type(self).model_fields.items() if name.startswith("argument_")}
        return {str(own[name]): getattr(self, name) for name in own.keys() & self.model_fields_set} | {
            key: _typed(value) for key, value in (self.model_extra or {}).items()
        }

    @property
    def column(self) -> str:
        return self.column_name  # type: ignore[attr-defined]

    def fails(self, column: Column, now: Clock) -> Mask:
        fails, held = np.zeros(column.values.size, np.bool_), np.flatnonzero(column.held > column.values.missing)
        if len(held):
            typed = export.typed_values(column).take(held)
            (at, first), is_first = equality.repeats(_as_bytes(typed)), np.ones(len(held), np.bool_)
            is_first[at] = False
            fails[held[is_first]] = self._ask(typed.filter(is_first) if len(at) else typed, column)
            fails[held[at]] = fails[held[first]]
        return fails

    def _ask(self, values: pa.Array, column: Column) -> Mask:
        """Call the user's function. If it raises or returns the wrong thing, the error names the rule."""
        try:
            returned = type(self).function(values, **self.arguments)
        except (Exception, SystemExit) as error:
            problem = f'the plug-in rule "{self.kind}" raised {type(error).__name__} on the column "{column.name}"'
            raise RulesetError(problem if column.sensitive else Quoting(f"{problem}: {error}", problem)) from None
        try:
            verdicts = arrays.whole(
                returned if isinstance(returned, pa.Array | pa.ChunkedArray) else pa.array(returned)
            )
        except (pa.ArrowException, TypeError, ValueError):
            verdicts = None
        if verdicts is None or verdicts.type != pa.bool_():
            fault = f"{type(returned).__name__ if verdicts is None else verdicts.type}"
        elif len(verdicts) != len(values):
            fault = f"an array of the wrong length, {len(verdicts):,} for {len(values):,} values"
        elif verdicts.null_count:
            fault = "NULL for some values"
        else:
            return arrays.to_mask(verdicts)
        raise RulesetError(f'the plug-in rule "{self.kind}" returned {fault}; it must return a Boolean for each value')

    def requirement(self) -> str:
        return f"{self.column} passes {self.kind}" + "".join(f", {k} {v}" for k, v in sorted(self.arguments.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of a cluster gets the function itself, and builds the class anew."""
        return _rebuilt, (self.kind, self.usual_dimension, type(self).function), self.__getstate__()


def _as_bytes(values: pa.Array) -> arrays.Texts:
    """Values of any one type as texts that are equal where they are, which our hash tables take on all cores."""
    if values.type == arrays.TEXT:
        return values
    width = values.type.byte_width
    offsets = np.arange(values.offset, values.offset + len(values) + 1) * width
    return arrays.from_buffers(offsets, np.frombuffer(values.buffers()[1], np.uint8))


def rule(name: str, *, dimension: Dimension = "validity") -> Callable[[F], F]:
    """Register a function as the rule `{name: COLUMN}`.

    The function gets a column's distinct values as an Arrow array, and the rule's further keys as keyword arguments.
    It returns a Boolean array that is true where a value fails.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise RulesetError(
            'a plug-in rule needs a name of letters, digits and underscores, as in @dqengine.rule("luhn")'
        )
    if name in ValueRule.model_fields or not issubclass(RULES.find(name) or CustomRule, CustomRule):
        raise RulesetError(f'the plug-in rule "{name}" has the name of a built-in rule or option; choose another')

    def register(function: F) -> F:
        _define(name, dimension, function)
        return function

    return register


def _define(name: str, dimension: Dimension, function: Callable[..., Any]) -> type[CustomRule]:
    """A model whose keys are the function's parameters, so that a wrong key is found before any row is read."""
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {"column_name": (Text, Field(alias=name))}
    for parameter in (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)):
        if parameter.name in ValueRule.model_fields:
            raise RulesetError(
                f'the plug-in rule "{name}" takes "{parameter.name}", an option of every rule; rename it'
            )
        kind = parameter.annotation
        if kind is parameter.empty:
            kind = Text if isinstance(parameter.default, str) else Annotated[Any, BeforeValidator(_typed)]
        default = ... if parameter.default is parameter.empty else None
        fields[f"argument_{parameter.name}"] = kind, Field(default, alias=parameter.name)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    namespace = {
        "kind": name,
        "usual_dimension": dimension,
        "function": staticmethod(function),
        "model_config": CustomRule.model_config | {"extra_fields_behavior": "allow" if takes_any else "forbid"},
        "__annotations__": {key: kind for key, (kind, _) in fields.items()},
        "__module__": __name__,
    }
    return type(name, (CustomRule,), namespace | {key: field for key, (_, field) in fields.items()})


def _rebuilt(name: str, dimension: Dimension, function: Callable[..., Any]) -> CustomRule:
    known = RULES.get(name)
    model = known if known and getattr(known, "function", None) is function else _define(name, dimension, function)
    return model.__new__(model)  # type: ignore[return-value]


def _typed(given: Any) -> Any:
    """A ruleset's values are all text. Plain numbers, true and false are converted, but 007 stays text."""
    if isinstance(given, list):
        return list(map(_typed, given))
    if isinstance(given, str) and (number := re.fullmatch(r"-?(?:0|[1-9]\d{0,17})(\.\d+)?", given)):
        return float(given) if number[1] else int(given)
    return {"true": True, "false": False}.get(given.lower(), given) if isinstance(given, str) else given


def load_file(path: Path) -> None:
    """Run a file of rules. It is left out of sys.modules, so that a cluster's workers are sent its functions whole."""
    module = type(sys)(f"dqengine_plugin_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise RulesetError(f"{path}: the plug-in cannot be loaded: {type(error).__name__}: {error}") from None
    finally:
        del sys.modules[module.__name__]


def load_installed() -> None:
    """Load the rules of installed packages. That is slow, so it waits until a ruleset has an unknown kind."""
    import importlib.metadata

    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            loaded = entry.load()
        except Exception as error:
            problem = f'the plug-in "{entry.name}" ({entry.value}) cannot be loaded: {type(error).__name__}: {error}'
            raise RulesetError(problem) from None
        if callable(loaded) and not any(getattr(model, "function", None) is loaded for model in RULES.values()):
            rule(entry.name)(loaded)
