# @package hydra.launcher
# Trials at a time. -1: one for each GPU, else one for every four cores and at least two.
n_jobs: -1
batch_size: "1"
pre_dispatch: n_jobs
