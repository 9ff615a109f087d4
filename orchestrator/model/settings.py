"""How new data is read for a trained model: as its training data was, unless the command says otherwise."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from orchestrator.data.options import Columns
from orchestrator.transform.preprocessing import Preprocessing

Settings: TypeAlias = Mapping[str, Any]
"""Keys of the `data` section."""

_TABLES = (".csv", ".tsv")


def naming(columns: Columns, keys: Mapping[str, str]) -> dict[str, Any]:
    """What a model remembers of its training data's names. Groups matter only to a validation fraction."""
    return {
        "columns": columns.model_dump(mode="json", exclude={"group"}, exclude_defaults=True),
        "keys": {field: name for field, name in keys.items() if field != "group"},
    }


def for_arrays(preprocessing: Preprocessing, given: Settings) -> Preprocessing:
    colour, layout = given.get("colour", preprocessing.array_colour), given.get("layout", preprocessing.array_layout)
    return replace(preprocessing, array_colour=colour, array_layout=layout)


def for_source(preprocessing: Preprocessing, path: Path, given: Settings) -> dict[str, Any]:
    # A plain list has no header in which to look up the columns.
    columns = preprocessing.naming.get("columns", {}) if path.suffix.lower() in _TABLES else {}
    named = {
        "columns": columns | given.get("columns", {}),
        "keys": preprocessing.naming.get("keys", {}) | given.get("keys", {}),
    }
    return {
        "colour": preprocessing.array_colour,
        # Stating nchw would turn off the check for arrays that look channels-last.
        "layout": "nhwc" if preprocessing.array_layout == "nhwc" else None,
        **given,
        **{key: names for key, names in named.items() if names},
    }
