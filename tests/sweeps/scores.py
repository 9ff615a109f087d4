"""Trials with the results that a test chooses, without the seconds that training takes."""

import tempfile
from pathlib import Path

import numpy as np

from orchestrator.config.overrides import Override
from orchestrator.inference.shares import PARTS, SHARES, Shares
from orchestrator.pipeline.summary import StageSummary, Summary

MONITOR = "val/score"


def trial(value, loss=1.0, *, end=None, **varied):
    """`fold` and `split_seed` are short for those of `data`. `end` are further fields of its summary."""
    metrics = {} if value is None else {MONITOR: value, "val/loss": loss}
    fields = {
        "pipeline": "job",
        "status": "finished" if metrics else "failed",
        "metrics": metrics,
        "run_id": str(varied),
    }
    keys = {"fold": "data.fold", "split_seed": "data.split_seed"}
    return tuple(Override(keys.get(key, key), each) for key, each in varied.items()), Summary(**fields | (end or {}))


def shares_of_hits(hits, samples=None):
    """`samples` are the numbers of those that `hits` are of."""
    parts = (np.arange(len(hits)) if samples is None else samples) % PARTS
    sums = np.bincount(parts, hits, PARTS) / len(hits)
    return Shares(sizes=np.bincount(parts, minlength=PARTS).tolist(), metrics={"score": sums.tolist()})


def evaluated(folder, hits, loss=1.0, **varied):
    path = Path(tempfile.mkdtemp(dir=folder))
    (path / SHARES).write_text(shares_of_hits(hits).model_dump_json())
    end = {"stages": {"evaluate": StageSummary(cached=False, path=str(path))}, "samples": {"val": len(hits)}}
    return trial(float(np.mean(hits)), loss, end=end, **varied)


def right_in(count, of=100):
    return np.arange(of) < count
