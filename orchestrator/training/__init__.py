"""Update rules, learning-rate policies, the step, the loop and snapshots."""
