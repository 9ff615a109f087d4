"""`init` and `run`, with nothing edited, beside scikit-learn's boosted trees and a linear model on the same rows.

A quarter of each table is a test set that nothing is chosen by. The baselines get the rows of our train split.
"""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.rounds import BIN, seconds_of

TABLES = Path(__file__).parents[2] / "shared/samples/tables"
JOBS = [
    ("adult.csv", "income", []),
    ("penguins_raw.csv", "Species", []),
    ("penguins_raw.csv", "Body Mass (g)", []),
    ("movies.csv", "intgross", ["domgross", "domgross_2013$", "intgross_2013$"]),
]


def baselines(train: pd.DataFrame, held_out: list[pd.DataFrame], label: str, regress: bool) -> list[list[float]]:
    """For each model, its score on each of the sets."""
    linear = make_pipeline(
        make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        ),
        Ridge() if regress else LogisticRegression(max_iter=1000),
    )
    trees = (HistGradientBoostingRegressor if regress else HistGradientBoostingClassifier)(random_state=0)
    scores = []
    for model in (trees, linear):
        model.fit(train.drop(columns=label), train[label])
        pairs = [(model.predict(rows.drop(columns=label)), rows[label].to_numpy()) for rows in held_out]
        scores.append([np.mean(np.abs(said - true) if regress else said == true) for said, true in pairs])
    return scores


def one_round(folder: Path, file: Path, label: str, dropped: list[str], seed: int) -> np.ndarray:
    """Our, the trees' and the linear model's scores on val and test; then our seconds."""
    table = pd.read_csv(file, skipinitialspace=True).drop(columns=dropped).dropna(subset=label).reset_index(drop=True)
    table["split"] = np.where(np.random.default_rng(seed).random(len(table)) < 0.25, "test", "train")
    folder.mkdir(parents=True)
    table.to_csv(folder / "table.csv", index=False)
    seconds = seconds_of(BIN / "orchestrator", "init", "table.csv", "--label", label, folder=folder)
    seconds += seconds_of(BIN / "run", "pipeline=pipeline.yaml", f"seed={seed}", "summary=summary.json", folder=folder)
    summary, data = (
        json.loads((folder / "summary.json").read_bytes()),
        yaml.safe_load((folder / "pipeline.yaml").read_bytes())["data"],
    )
    for title, kind in data["columns"]["types"].items():
        if kind != "number":
            is_date = kind == "date"
            table[title] = (
                pd.to_datetime(table[title]).map(pd.Timestamp.toordinal) if is_date else table[title].astype("category")
            )
    with Path(summary["stages"]["scan"]["path"], "samples.csv").open() as listed:
        split_of = {int(row["name"].partition("[")[2][:-1]): row["split"] for row in csv.DictReader(listed)}
    used = table[[*data["columns"]["types"], label]]
    train, *held_out = (used[used.index.map(split_of) == split] for split in ("train", "val", "test"))
    regress = data.get("task") == "regress"
    ours = [summary["metrics"][f"{split}/{'mae' if regress else 'accuracy'}"] for split in ("val", "test")]
    return np.array([*ours, *np.ravel(baselines(train, held_out, label, regress)), seconds])


def main(scratch: Path, rounds: int, jobs: list[tuple[str, str, list[str]]] = JOBS) -> None:
    print(f"Means of {rounds} seeds: accuracy, or for a number the mean absolute error")
    print(f"{'':16}{'ours: val, test':>24}{'trees':>24}{'linear':>24}   longest")
    for name, label, dropped in jobs:
        found = [
            one_round(scratch / f"{name} {label} {seed}", TABLES / name, label, dropped, seed) for seed in range(rounds)
        ]
        scores = "".join(f"{score:12.4g}" for score in np.mean(found, axis=0)[:-1])
        print(f"{label:16}{scores}{np.max(found, axis=0)[-1]:8.0f} s", flush=True)


def million_rows(scratch: Path, rounds: int) -> None:
    """A CSV of 50 columns: 39 numbers with some blanks, 9 categories, a date and the label."""
    subprocess.run(
        [sys.executable, "-c", "from benchmarks.tables import *; write_million(sys.argv[1])", scratch], check=True
    )
    for command in ([BIN / "orchestrator", "init", "large.csv"], [BIN / "run", "pipeline=pipeline.yaml"]):
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        print(f"{command[1]}: status {status}, {time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB")


def write_million(folder: str) -> None:
    import pyarrow
    import pyarrow.csv

    random, count = np.random.default_rng(0), 10**6
    columns = {f"number {index}": random.normal(0, 10 ** (index % 4), count).round(4) for index in range(39)}
    codes = random.integers(0, 30, (9, count))
    label = columns["number 0"] * columns["number 4"] + (codes[0] % 3 - 1) + random.normal(0, 0.3, count) > 0
    columns = {title: pyarrow.array(values, mask=random.random(count) < 0.01) for title, values in columns.items()}
    columns |= {
        f"kind {index}": np.array([f"type {code}" for code in range(30)])[own] for index, own in enumerate(codes)
    }
    columns |= {"day": np.datetime64("2020-01-01") + random.integers(0, 2000, count), "label": label}
    pyarrow.csv.write_csv(pyarrow.table(columns), f"{folder}/large.csv")
