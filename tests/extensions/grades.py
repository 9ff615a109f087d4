"""A task: ordered grades, written as letters, learned as one number and rounded."""

from dataclasses import replace

import numpy as np

from orchestrator.data.labelling import Labelling, Targets
from orchestrator.labels import LabelMap
from orchestrator.tasks.section import Metric
from orchestrator.tasks.task import TASKS, Task


@TASKS.register("grades")
class Grades(Task):
    def encode(self, splits, options, known, access):
        names = known.names if known else tuple(sorted(cells[0] for cells in splits["train"].labels.values))
        targets = {}
        for name, samples in splits.items():
            ranks = np.float32([[names.index(cells[0])] for cells in samples.labels.values])[samples.labels.codes]
            targets[name] = Targets(ranks, ranks)
        return Labelling(LabelMap(task="grades", labels=names, names=names, shape=(1,)), targets)

    def fit(self, targets):
        return replace(self, labels=self.labels.model_copy(update={"learned": {"top": float(targets.values.max())}}))

    @property
    def metrics(self):
        return {"exact": Metric("Exactly right", rises=True, is_share=True)}

    def count(self, scores, truth):
        return {"exact": np.array([(self.decide(scores) == truth).sum(), len(truth)])}

    def conclude(self, counts):
        return {"exact": counts["exact"][0] / counts["exact"][1]}

    def decide(self, scores):
        return scores.round().clip(0, self.labels.learned["top"])

    def rows_in_words(self, rows):
        return [self.labels.names[int(rank)] for (rank,) in rows]

    def prediction_columns(self, scores, top):
        return [("grade", self.in_words(self.decide(scores)))]
