"""A table's columns in an export: as inputs of their own where the format has text, else as numbers with a mapping."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.data.cells import MISSING
from orchestrator.data.kinds.table import Table
from orchestrator.data.tables.encoding import Encoding
from orchestrator.errors import listing

MAPPING = "columns.json"
_TAKEN = re.compile(r"scores|pixels|values|output_\d+")
_SHOWN = 12
_MOST_ROWS = 200

VALUES_LINES = f"""import json

import numpy as np
import pandas as pd

table = pd.read_csv("samples.csv", dtype=str, keep_default_na=False).rename(columns=str.strip)
with open("{MAPPING}", encoding="utf-8") as file:
    mapping = json.load(file)


def cells(column):
    texts = table[column["title"]].str.strip()
    if column["type"] == "date":
        return (pd.to_datetime(texts, errors="coerce", utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return texts if column["type"] == "category" else pd.to_numeric(texts, errors="coerce").astype(float)

"""
_BY_NAME = """columns = {
    each["input"]: cells(each).to_numpy(object if "indices" in each else float) for each in mapping["columns"]
}"""
_AS_VALUES = """values = [
    cells(each).map(each["indices"]).fillna(0) if "indices" in each else cells(each) - each["origin"]
    for each in mapping["columns"]
]
values = np.stack(values, axis=1).astype(np.float32)"""
ENCODING_LINES = """blank = np.isnan(values)
values = np.where(blank, mapping["fills"], values)
numbers = values[:, mapping["numbers"]]
categories = [at for at, each in enumerate(mapping["columns"]) if "indices" in each]
if mapping["scaling"]:
    numbers = np.clip((numbers - mapping["scaling"][0]) / mapping["scaling"][1], -5, 5)
angles = [2 * np.pi * values[:, [at]] / period for at, period in mapping["cycles"]]
parts = [numbers, blank[:, mapping["flagged"]], *map(np.sin, angles), *map(np.cos, angles)]
for at in categories:
    indices = np.arange(1, max(mapping["columns"][at]["indices"].values()) + 1)
    parts.append(values[:, [at]] == indices if mapping["one_hot"] else values[:, [at]])
encoded = np.hstack(parts)"""


@dataclass(frozen=True)
class ExportedColumns:
    table: Table

    @property
    def _encoding(self) -> Encoding:
        assert self.table.encoding
        return self.table.encoding

    @functools.cached_property
    def names(self) -> list[str]:
        """Of the inputs. Each is its column's title, unless another input or an output has that name."""
        return [f"{title} (column)" if _TAKEN.fullmatch(title) else title for title in self.table.titles]

    def origin(self, position: int) -> float:
        return self._encoding.origins.get(position, 0.0)

    def is_text(self, position: int) -> bool:
        return position in self._encoding.categories

    def indices(self, position: int) -> dict[str, int]:
        """By each spelling that is looked up. A runtime compares text exactly, so the usual others are there too."""
        encoding, names = self._encoding, self._encoding.categories[position]
        cases = (str, str.lower, str.upper, str.title)
        others = [pad + case(word) for word in (*names, *sorted(MISSING)) for case in cases for pad in ("", " ")]
        words = list(dict.fromkeys([*names, *others, "NaN", *(name.lstrip("0") for name in names if name.isdigit())]))
        indices = np.nan_to_num(encoding.indices(position, words), nan=encoding.fills[position]).astype(int)
        return {word: index for word, index in zip(words, indices.tolist(), strict=True) if index}

    def by_name(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """From rows of `values`."""
        columns = {}
        for position, (name, own) in enumerate(zip(self.names, values.T.astype(np.float64), strict=True)):
            if self.is_text(position):
                words = np.array(["\x7funseen", *self._encoding.categories[position]], object)
                columns[name] = np.where(np.isnan(own), "", words[np.nan_to_num(own).astype(int)])
            else:
                columns[name] = own + self.origin(position)
        return columns

    def trial_values(self, random: np.random.Generator) -> np.ndarray:
        """Rows near the usual one, and one of blanks."""
        encoding = self._encoding
        values = np.tile(np.array(encoding.fills), (3, 1))
        values[:2, encoding.numbers] += (1 + np.abs(values[0, encoding.numbers]) / 10) * random.normal(
            size=(2, len(encoding.numbers))
        )
        for position, names in encoding.categories.items():
            values[:2, position] = random.integers(0, len(names) + 1, 2)
        values[2] = np.nan
        return values.astype(np.float32)

    def write_mapping(self, folder: Path) -> None:
        encoding = self._encoding
        columns = [
            {"title": feature.title, "input": self.names[position], "type": feature.type}
            | ({"indices": self.indices(position)} if self.is_text(position) else {"origin": self.origin(position)})
            for position, feature in enumerate(self.table.features)
        ]
        rest = encoding.model_dump(mode="json", exclude={"categories", "origins"})
        mapping = {"columns": columns, "numbers": encoding.numbers, **rest}
        (folder / MAPPING).write_text(json.dumps(mapping, indent=1), encoding="utf-8")

    def lines(self, by_name: bool) -> str:
        """Python that makes `columns`, or else `values`."""
        return f"{VALUES_LINES}\n{_BY_NAME if by_name else _AS_VALUES}"

    def listed(self, by_name: bool) -> str:
        """In Markdown."""
        rows = []
        for position, feature in enumerate(self.table.features[:_MOST_ROWS]):
            less = f", less {self.origin(position):.0f}" * (not by_name and position in self._encoding.origins)
            holds = f"days since 1970-01-01{less}" if feature.type == "date" else f"a number{less}"
            holds += f", in {as_code(feature.unit)}" * bool(feature.unit)
            if self.is_text(position):
                names = enumerate(self._encoding.categories[position], 1)
                holds = listing(
                    ((as_code(name) if name else "a blank") + f" = {index}" * (not by_name) for index, name in names),
                    _SHOWN,
                )
            first = ("text" if self.is_text(position) else "float64") if by_name else position
            rows.append(f"| {as_code(self.names[position] if by_name else feature.title)} | {first} | {holds} |")
        rest = len(self.table.features) - _MOST_ROWS
        unseen = "Any other text is an unknown category" if by_name else "An unknown category is 0"
        return "\n".join(
            [
                f"| column | {'type' if by_name else 'position'} | holds |\n|---|---|---|",
                *rows,
                f"\n{MAPPING} has them all{f', with {rest:,} more columns' * (rest > 0)}. A blank number is NaN."
                + f" {unseen}." * bool(self._encoding.categories),
            ]
        )


def as_code(words: str) -> str:
    """In a cell of a Markdown table."""
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    space = " " * ("`" in words)
    return fence + space + " ".join(words.split()).replace("|", "\\|") + space + fence
