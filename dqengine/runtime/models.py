"""What models are declared with."""

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

__all__ = [
    "AfterValidator", "BeforeValidator", "Field", "PlainSerializer", "PlainValidator", "ValidationError",
    "model_validator",
]  # fmt: skip
