"""A kind of field: a text file of numbers for each sample, divided by the largest of them in training."""

import numpy as np

from orchestrator.data.columns import read_item
from orchestrator.data.kinds.kind import KINDS, FieldKind


@KINDS.register("readings")
class Readings(FieldKind):
    suffixes = (".readings",)

    unit: float = 1

    @classmethod
    def read(cls, content, options=None):
        return np.array(content.split(), np.float32)

    def fit(self, column, rows):
        return {"unit": max(float(self.decode(read_item(item)).max()) for item in column.items(rows))}

    def transform(self, batch):
        return batch / self.unit
