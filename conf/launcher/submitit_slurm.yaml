# @package hydra.launcher
# What one trial gets. Add your cluster's: hydra.launcher.partition=gpu hydra.launcher.gpus_per_node=1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
# So long before its time is up, a trial takes a snapshot and is queued again, up to so many times.
signal_delay_s: 120
max_num_timeout: 20
additional_parameters:
  requeue: true # Some clusters allow that only when asked.
array_parallelism: 16
stderr_to_stdout: true
