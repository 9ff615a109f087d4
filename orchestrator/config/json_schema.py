"""The JSON Schema of pipeline files. It describes what people may write, which is more than the models hold."""

from typing import Any

from orchestrator.config.composition import EXTENSION
from orchestrator.config.defaults_entries import DEFAULTS
from orchestrator.config.schema import Pipeline

_INTERPOLATED = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}
# 1/255, and 1e-3, which YAML 1.1 takes for text.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9.]+([eE][-+]?[0-9]+)?( */ *[0-9.]+)?$"}
# Pydantic leaves a bound under its own name when a validator stands between it and the number.
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
DEFAULTS_MEANING = "Other pipeline files, and options of groups, that this file is laid over."
_NOTES = ("title", "description", "default", "examples")


def json_schema() -> dict[str, Any]:
    schema = _widened(Pipeline.model_json_schema())
    for name, field in Pipeline.model_fields.items():  # Pydantic leaves out one that equals its section's own.
        schema["properties"][name]["description"] = field.description
    schema["properties"][DEFAULTS] = {"description": DEFAULTS_MEANING, "type": ["string", "array", "null"]}
    required = schema.pop("required")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "anyOf": [{"required": required}, {"required": [DEFAULTS]}],
        "title": "An orchestrator pipeline",
        "patternProperties": {f"^{EXTENSION}": {"description": "Holds anchors, and values for interpolations."}},
    }


def _widened(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_widened, schema))
    if not isinstance(schema, dict):
        return schema
    widened = {}
    for word, inner in schema.items():
        if word == "properties":
            widened[word] = {name: _key(_widened(each)) for name, each in inner.items()}
        else:
            widened[BOUNDS.get(word, word)] = inner if word in {"if", "default"} else _widened(inner)
    if schema.get("type") == "number":
        return _or(widened, _NUMBER_AS_TEXT)
    if schema.get("type") == "string" and schema.keys().isdisjoint({"format", "enum", "const", "examples"}):
        return _or(widened, {"type": "integer"})  # A name such as 2024.
    return widened


def _key(schema: dict[str, Any]) -> dict[str, Any]:
    """Any key may be left empty, or take its value from another."""
    return _or({word: inner for word, inner in schema.items() if word != "title"}, {"type": "null"}, _INTERPOLATED)


def _or(schema: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    rule = {word: inner for word, inner in schema.items() if word not in _NOTES}
    members = rule["anyOf"] if rule.keys() == {"anyOf"} else [rule]
    notes = {word: schema[word] for word in _NOTES if word in schema}
    return notes | {"anyOf": [*members, *(other for other in others if other not in members)]}
