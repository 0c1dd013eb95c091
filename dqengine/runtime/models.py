"""Classes whose annotated fields are validated, such as a ruleset's keys and a run's result.

pydantic's compiled core validates and serialises them. Its Python layer is left out, because importing it and building
its classes took a quarter of a small job. This module has the few parts of that layer that we use, under their names.
"""

import copy
import dataclasses
import datetime as dt
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

from pydantic_core import SchemaSerializer, SchemaValidator, ValidationError, core_schema

__all__ = [
    "AfterValidator", "BeforeValidator", "Field", "Model", "PlainSerializer", "PlainValidator", "ValidationError",
    "model_validator", "serializer", "validator",
]  # fmt: skip

F = TypeVar("F")
Schema = Any  # a dictionary that tells pydantic's core how to treat one type

_SIMPLE_TYPES = {
    str: "str", int: "int", float: "float", bool: "bool", Decimal: "decimal", dt.datetime: "datetime", dt.date: "date",
    Any: "any", object: "any",
}  # fmt: skip


def _cached(function: F) -> F:
    """`functools.cache`, with the function's own types. mypy would take our classes for unhashable."""
    return functools.cache(function)  # type: ignore[arg-type, return-value]


class Marker:
    """An item of `Annotated`, which changes how the type before it is treated."""

    def schema(self, inner: Callable[[], Schema]) -> Schema:
        raise NotImplementedError


class _Function(Marker):
    def __init__(self, function: Callable[[Any], Any], json_schema_input_type: Any = None) -> None:
        self.function, self.input_type = function, json_schema_input_type


class BeforeValidator(_Function):
    def schema(self, inner: Callable[[], Schema]) -> Schema:
        return core_schema.no_info_before_validator_function(self.function, inner())


class AfterValidator(_Function):
    def schema(self, inner: Callable[[], Schema]) -> Schema:
        return core_schema.no_info_after_validator_function(self.function, inner())


class PlainValidator(_Function):
    """Its function takes the place of the type's own validation."""

    def schema(self, inner: Callable[[], Schema]) -> Schema:
        return core_schema.no_info_plain_validator_function(self.function)


class PlainSerializer(_Function):
    def schema(self, inner: Callable[[], Schema]) -> Schema:
        return inner() | {"serialization": core_schema.plain_serializer_function_ser_schema(self.function)}


class FieldInfo(Marker):
    """A field's settings. A default of `...` means that it has none. `limits` are such as `ge=0` and `min_length=1`."""

    annotation: Any

    def __init__(
        self,
        default: Any = ...,
        *,
        default_factory: Callable[[], Any] | None = None,
        alias: str | None = None,
        exclude: bool = False,
        exclude_if: Callable[[Any], bool] | None = None,
        repr: bool = True,
        **limits: Any,
    ) -> None:
        if not default_factory and default is not ...:
            default_factory = default.copy if isinstance(default, list | dict) else lambda: default
        self.make_default, self.alias, self.limits = default_factory, alias, limits
        self.exclude, self.exclude_if, self.is_shown = exclude, exclude_if, repr

    def schema(self, inner: Callable[[], Schema]) -> Schema:
        def limited(schema: Schema) -> Schema:
            return schema | ({"schema": limited(schema["schema"])} if "schema" in schema else self.limits)

        return limited(inner()) if self.limits else inner()


Field: Callable[..., Any] = FieldInfo  # its result stands for a value of any type, as in `runs: int = Field(1, ge=1)`


def model_validator(*, mode: Literal["before", "after"]) -> Callable[[F], F]:
    """Mark a class method that gets the model's input, or a method that checks the finished model."""

    def mark(method: F) -> F:
        vars(method)["validates"] = mode
        return method

    return mark


@dataclass_transform(kw_only_default=True)
class Model:
    """An attribute whose name begins with an underscore is no field, and is neither validated nor written out."""

    __slots__ = (
        "__dict__",
        "__pydantic_extra__",
        "__pydantic_fields_set__",
        "__pydantic_private__",
    )  # the core sets these

    model_config: ClassVar[core_schema.CoreConfig] = {}
    model_fields: ClassVar[dict[str, FieldInfo]] = {}

    def __init_subclass__(cls) -> None:
        inherited = (vars(base).get("model_fields", {}) for base in reversed(cls.__mro__))
        cls.model_fields = {name: field for fields in inherited for name, field in fields.items()}
        for name, annotation in inspect.get_annotations(cls).items():
            if not name.startswith("_") and getattr(annotation, "__origin__", None) is not ClassVar:
                given = vars(cls).get(name, ...)
                cls.model_fields[name] = field = given if isinstance(given, FieldInfo) else FieldInfo(given)
                field.annotation = annotation

    def __init__(self, /, **fields: Any) -> None:
        validator(type(self)).validate_python(fields, self_instance=self)

    @classmethod
    def model_validate(cls, given: Any) -> Self:
        return validator(cls).validate_python(given)

    @classmethod
    def model_validate_json(cls, text: str | bytes) -> Self:
        return validator(cls).validate_json(text)

    @classmethod
    def model_construct(cls, **fields: Any) -> Self:
        """An instance whose fields are not validated."""
        defaults = {name: field.make_default() for name, field in cls.model_fields.items() if field.make_default}
        return cls._holding(defaults | fields, set(fields), None)

    def model_copy(self, *, update: Mapping[str, Any] = {}, deep: bool = False) -> Self:
        state = copy.deepcopy(vars(self)) if deep else vars(self)
        return self._holding({**state, **update}, {*self.model_fields_set, *update}, self.model_extra)

    @classmethod
    def _holding(cls, state: dict[str, Any], given: set[str], extra: dict[str, Any] | None) -> Self:
        model = cls.__new__(cls)
        for slot, value in zip(Model.__slots__, (state, extra, given, None), strict=True):
            object.__setattr__(model, slot, value)
        return model

    def model_dump(self, *, by_alias: bool = False, **options: Any) -> dict[str, Any]:
        return serializer(type(self)).to_python(self, by_alias=by_alias, **options)

    @property
    def model_fields_set(self) -> set[str]:
        """The fields that were given when it was made."""
        return self.__pydantic_fields_set__  # type: ignore[attr-defined]

    @property
    def model_extra(self) -> dict[str, Any] | None:
        """The keys that are no fields, where `model_config` allows those."""
        return self.__pydantic_extra__  # type: ignore[attr-defined]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, value in vars(self).items() if name in self.model_fields)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return NotImplemented
        return dict(self) == dict(other) and self.model_extra == other.model_extra

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self if self.model_fields[name].is_shown)
        return f"{type(self).__name__}({', '.join(shown)})"


@_cached
def validator(kind: Any) -> SchemaValidator:
    return SchemaValidator(_schema(kind))


@_cached
def serializer(kind: Any) -> SchemaSerializer:
    return SchemaSerializer(_schema(kind))


def _schema(kind: Any) -> Schema:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is None and kind in _SIMPLE_TYPES:
        return {"type": _SIMPLE_TYPES[kind]}
    if origin is Annotated and all(isinstance(marker, Marker) for marker in parts[1:]):
        return _marked(parts[0], parts[1:])
    if origin in (typing.Union, types.UnionType):
        choices = [_schema(part) for part in parts if part is not types.NoneType]
        schema = core_schema.union_schema(choices) if len(choices) > 1 else choices[0]
        return core_schema.nullable_schema(schema) if types.NoneType in parts else schema
    if origin is Literal:
        return core_schema.literal_schema(list(parts))
    if origin is list and parts:
        return core_schema.list_schema(_schema(parts[0]))
    if origin is dict and parts:
        return core_schema.dict_schema(*map(_schema, parts))
    if origin is tuple and parts and ... not in parts:
        return core_schema.tuple_schema(list(map(_schema, parts)))
    if isinstance(kind, type) and issubclass(kind, Model):
        return _model_schema(kind)
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("dqengine."):
        return _dataclass_schema(kind)
    return _foreign_schema(kind)


def _foreign_schema(kind: Any) -> Schema:
    """A parameter of a user's rule may have any annotation that pydantic knows."""
    from pydantic import TypeAdapter

    # It gets a validator of its own, because two schemas within one may not define the same class.
    own = SchemaValidator(TypeAdapter(kind).core_schema, {"coerce_numbers_to_str": True})
    return core_schema.no_info_plain_validator_function(own.validate_python)


def _marked(kind: Any, markers: tuple[Marker, ...]) -> Schema:
    return markers[-1].schema(lambda: _marked(kind, markers[:-1])) if markers else _schema(kind)


@_cached
def _field_schema(field: FieldInfo) -> Schema:
    schema = _marked(field.annotation, (field,))
    return core_schema.model_field(
        core_schema.with_default_schema(schema, default_factory=field.make_default) if field.make_default else schema,
        validation_alias=field.alias,
        serialization_alias=field.alias,
        serialization_exclude=field.exclude,
        serialization_exclude_if=field.exclude_if,
    )


@_cached
def _model_schema(model: type[Model]) -> Schema:
    members = {name: member for base in reversed(model.__mro__) for name, member in vars(base).items()}
    methods = {name: member for name, member in members.items() if isinstance(member, types.FunctionType | classmethod)}
    modes = {name: getattr(method, "validates", None) for name, method in methods.items()}
    fields = {name: _field_schema(field) for name, field in model.model_fields.items()}
    schema: Schema = core_schema.model_fields_schema(fields, model_name=model.__name__)
    for name in (name for name, mode in modes.items() if mode == "before"):
        schema = core_schema.no_info_before_validator_function(getattr(model, name), schema)
    schema = core_schema.model_schema(model, schema, config=model.model_config)
    for name in (name for name, mode in modes.items() if mode == "after"):
        schema = core_schema.no_info_after_validator_function(getattr(model, name), schema)
    return schema


def _dataclass_schema(kind: Any) -> Schema:
    def field_schema(field: dataclasses.Field[Any]) -> Schema:
        schema = _schema(field.type)
        if field.default_factory is not dataclasses.MISSING:
            schema = core_schema.with_default_schema(schema, default_factory=field.default_factory)
        elif field.default is not dataclasses.MISSING:
            schema = core_schema.with_default_schema(schema, default=field.default)
        return core_schema.dataclass_field(field.name, schema)

    fields = dataclasses.fields(kind)
    arguments = core_schema.dataclass_args_schema(kind.__name__, list(map(field_schema, fields)))
    config = core_schema.CoreConfig(ser_json_inf_nan="constants")  # by default, NaN would be stored as null
    return core_schema.dataclass_schema(kind, arguments, [field.name for field in fields], config=config)
