"""Types for a layer's keys that take one value or a list."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from orchestrator.options import Count, Number, Whole, as_list, mistake


def _pair(value: Any) -> Any:
    values = as_list(value)
    if len(values) not in (1, 2):
        raise mistake(f"expected one number or two, got {len(values)}", "write one number, or [height, width]")
    return values[0], values[-1]


def _name(value: Any) -> Any:
    return str(value) if isinstance(value, int | str) else value


def _width(value: Any) -> Any:
    if value == "classes":
        return value
    if isinstance(value, bool) or not str(value).isdecimal() or int(value) < 1:
        raise mistake(f"expected a count of outputs, got `{value}`", "write a whole number from 1 up, or `classes`")
    return int(value)


def _one_or_list(kind: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": kind}, {"type": "array", "items": {"type": kind}}]})


_LISTED = BeforeValidator(as_list)
_SHORT = PlainSerializer(lambda values: values[0] if len(values) == 1 else list(values))
_PAIRED = BeforeValidator(_pair)
_SQUARE = PlainSerializer(lambda pair: pair[0] if pair[0] == pair[1] else list(pair))

Size = Annotated[Whole, Field(ge=0)]
Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[Name, ...], _LISTED, _SHORT, _one_or_list("string")]
Numbers = Annotated[tuple[Number, ...], _LISTED, _SHORT, _one_or_list("number")]
Flags = Annotated[tuple[bool, ...], _LISTED, _SHORT, _one_or_list("boolean")]
Sizes = Annotated[tuple[Size, ...], _LISTED, _SHORT, _one_or_list("integer")]
CountPair = Annotated[tuple[Count, Count], _PAIRED, _SQUARE, _one_or_list("integer")]
SizePair = Annotated[tuple[Size, Size], _PAIRED, _SQUARE, _one_or_list("integer")]
Width = Annotated[
    int | Literal["classes"],
    PlainValidator(_width),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "classes"}]}),
]
