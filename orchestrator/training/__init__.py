"""Update rules, learning-rate policies, the step, the loop and snapshots.

Under XLA, a batch on one device is one program, from the augmentation to the update. The step is compiled for the
parameters that learn, and so once more when `head_first` ends.
"""
