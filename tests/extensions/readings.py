"""A kind of field: a text file of numbers for each sample, cut to those that training uses, and scaled."""

import numpy as np

from orchestrator.data.columns import Field, read_item
from orchestrator.data.kinds.kind import KINDS, FieldKind


@KINDS.register("readings")
class Readings(FieldKind):
    suffixes = (".readings",)
    keeps_shape = False

    unit: float = 1
    used: int | None = None

    @classmethod
    def read(cls, content, options=None):
        return np.array(content.split(), np.float32)

    @property
    def output(self):
        return Field((self.used or self.shape[0],), self.dtype)

    def fit(self, column, rows):
        values = np.array([self.decode(read_item(item)) for item in column.items(rows)])
        return {"unit": float(values.max()), "used": int(values.any(axis=0).sum())}

    def transform(self, batch):
        return batch[:, : self.used] / self.unit
