# @package hydra.launcher
# Every trial gets its process at once and waits there for its turn, so its time must not run out.
timeout_min: 525600
stderr_to_stdout: true
