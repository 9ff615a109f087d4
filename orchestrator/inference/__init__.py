"""A trained model: its folder, the forward pass and scores, prediction, and exports.

Validation, `evaluate`, `predict`, Python and the served model all end in `Scorer.forward` (`scoring.py`). `export.py`
runs each file that `exports/` writes, and `int8.py` tries a format's ways to quantise, and scores each.
"""
