"""Trials and their ranking.

choose   A `Space` (`trials.py`) makes a pipeline from one value of each key; `folds=K` is one more key. `grid.py` takes
         every combination. `search.py` keeps only what `sampling.py` draws, and reads the rest back from the runs.
run      `planning.py` checks each trial, `running.py` prepares its data once, and a `Launch` runs it. In a search it
         carries the earlier trials' scores (`pruning.py`), so workers share nothing but the workspace.
order    `workspace/standings.py` ranks the settings that have the same validation samples (`data/identity.py`).
compare  `noise.py` tests each against the best, by `inference/shares.py`. `edges.py` plans values beyond those tried.
tell     `conclusion.py` gives the record its table, remarks and commands, for the console, MLflow and `page.py`.

On a cluster, a signal raises `Interrupted`, which training holds back until it has a snapshot (`signals.py`). The job's
state then tells a time limit from `scancel` (`slurm.py`), and the trial goes back to the queue without a result
(`requeuing.py`). The sweep waits until each job has one, or has left the queue (`cli/submitted.py`).
"""
