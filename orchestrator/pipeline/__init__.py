"""A pipeline bound to its data, the table of stages, and the runner that takes a plan through them.

Frozen layers run only once: `network/frozen.py` cuts them off, `keeping.py` decides whether their outputs are kept,
`inference/features.py` computes them, and `stages/features.py` gives training and scoring the rest of the network with
a `Dataset` of them. Those two do not know the difference.

The range test of `base_lr: auto` (`stages/rate.py`) hands its compiled step on to training. Its rate enters the train
key, but not the run's identity.
"""
