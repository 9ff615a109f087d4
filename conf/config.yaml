# Hydra's settings for `run`. The groups network/ and solver/ beside this file change the pipeline.
defaults:
  - _self_
  - pipeline: composed # The pipeline file with its overrides.
  - launcher: null # Our settings for a launcher, which hydra/launcher=NAME brings along.
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # A run writes to its workspace only.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: "" # For a launcher's files. Empty means WORKSPACE/sweeps/KEY/launcher.
    subdir: .
  job:
    name: orchestrator
    chdir: false
