"""Layers, graphs, presets, prototxt and weights.

overlay   The file's layers and blocks are laid over a preset's or prototxt's, each with its line (`blocks.py`).
expand    Uses and repeats are written out (`expansion.py`). A block's ends and a removed layer become markers.
rewire    The markers go, and a layer gets an `input` only where it would read something else (`wiring.py`). So a block
          has the stage key of its layers written by hand.
validate  Each mapping becomes a `Layer`, of a built-in type or a plugin's (`source.py`, `parsing.py`).
bind      Shapes and parameters are worked out for each phase, and the task adds its loss (`binding.py`, `head.py`).

`plugins/` runs a plugin's source as a package of its own, and checks all that its classes return. A loaded model has
stand-ins for those layers, until `inference/plugins.py` puts in the real ones.
"""
