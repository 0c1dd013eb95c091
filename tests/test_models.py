"""Our models accept, refuse and write out just what pydantic's own would."""

import datetime as dt
import functools
import json
import operator
import types
import typing
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

import dqengine
from dqengine.checks import GATES, RULES
from dqengine.checks.gates.watch import Watch
from dqengine.engine.result import GateResult, Sample
from dqengine.history.notebook import Page
from dqengine.ruleset import model as ruleset
from dqengine.runtime import models

STORED = [dqengine.Result, dqengine.TableResult, GateResult, Sample, Page]
MODELS = [
    *(kind for kind in (*RULES.complete().values(), *GATES.complete().values()) if "custom" not in kind.__module__),
    ruleset.Ruleset, ruleset.TableSpec, ruleset.ColumnSpec, ruleset.CsvSpec, ruleset.Alert, ruleset.AuditSpec,
    ruleset.Origin, ruleset.RowCount, Watch, *STORED,
]  # fmt: skip
VALUES = [
    "a", "1", 1, "1d", "5%", "date", "sum", "PASS", "Oracle", "email", "SELECT 1", None, "", "-1", 0, 1.5, "nan",
    10**40, True, b"x", Decimal(2), dt.date(2020, 1, 1), [], ["a", "a"], ("a",), [[]], {}, {"a": "b"}, {"a": None},
    {1: {}}, {"g": {"run": {"": ["label", "0x1.8p+0"]}}}, [{"kind": "k", "columns": [], "text": "t"}],
]  # fmt: skip
MARKERS = models.BeforeValidator, models.AfterValidator, models.PlainValidator, models.PlainSerializer


def twin_marker(marker):
    if isinstance(marker, models.FieldInfo):
        return pydantic.Field(**marker.limits)
    kind = next(kind for kind in MARKERS if isinstance(marker, kind))
    return getattr(pydantic, kind.__name__)(marker.function)


def twin_type(kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        is_replaced = isinstance(parts[1], models.PlainValidator)
        return typing.Annotated[object if is_replaced else twin_type(parts[0]), *map(twin_marker, parts[1:])]
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, map(twin_type, parts))
    if origin in (list, dict, tuple):
        return origin[tuple(map(twin_type, parts))]
    return twin(kind) if isinstance(kind, type) and issubclass(kind, models.Model) else kind


@functools.cache
def twin(model):
    """The same declarations, as a model of pydantic's."""
    fields = {}
    for name, field in model.model_fields.items():
        options = {"alias": field.alias, "default_factory": field.make_default, "exclude_if": field.exclude_if}
        fields[name] = twin_type(field.annotation), pydantic.Field(**options, **field.limits)

    def check_whole(built):
        ours = model.model_construct(**{name: getattr(built, name) for name in built.model_fields_set})
        getattr(ours, "_possible", getattr(ours, "_agree", lambda: None))()
        return built

    is_options = issubclass(model, ruleset.Options)
    return pydantic.create_model(
        model.__name__,
        __config__={"extra": "forbid", "coerce_numbers_to_str": True} if is_options else {},
        __validators__={"whole": pydantic.model_validator(mode="after")(check_whole)},
        **fields,
    )


def plain(value):
    if isinstance(value, models.Model | pydantic.BaseModel):
        return value.model_fields_set, {name: plain(field) for name, field in value if name != "run_id"}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else repr(value)


def outcome(model, given, is_stored):
    try:
        built = model.model_validate(given)
    except pydantic.ValidationError as failure:
        return [(error["loc"], error["type"], error["msg"]) for error in failure.errors()]
    return plain(built), is_stored and json.dumps(built.model_dump(mode="json", exclude={"run_id"}))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_model_takes_and_refuses_what_pydantic_does(model):
    keys = {field.alias or name: field for name, field in model.model_fields.items()}
    required = {}
    for key in (key for key, field in keys.items() if not field.make_default):
        alone = models.validator(keys[key].annotation)
        required[key] = next(value for value in VALUES if alone.isinstance_python(value))
    for given in ({}, *(required | {key: value} for key in (*keys, "stray") for value in VALUES)):
        assert outcome(model, given, model in STORED) == outcome(twin(model), given, model in STORED), given


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "stored").rglob("result*.json")), ids=lambda p: p.parent.name
)
def test_a_stored_result_is_written_out_as_pydantic_would(path):
    ours, theirs = (model.model_validate_json(path.read_bytes()) for model in (dqengine.Result, twin(dqengine.Result)))
    assert ours.to_json() == json.dumps(theirs.model_dump(mode="json"), indent=1) + "\n"
