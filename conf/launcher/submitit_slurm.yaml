# @package hydra.launcher
# What one trial gets. Add your cluster's: hydra.launcher.partition=gpu hydra.launcher.gpus_per_node=1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
# A trial that runs out of time is queued again, and goes on from its last snapshot.
max_num_timeout: 20
array_parallelism: 16
stderr_to_stdout: true
