"""What is doubtful in the data. Each doubt is a `Finding`, and `data/findings.py` ranks all kinds by their cost.

`checks.py` and `label_leaks.py` need only hashes and labels, so every scan runs them. The stage `audit` needs pixels or
features: it numbers all samples in one `Pool`, in which `near_copies.py` finds each picture's `neighbours.py` and has
the likeliest pairs compared (`same_picture.py`). `suspects.py` doubts labels by out-of-sample scores: a probe's in that
stage, and the network's in `evaluate`. `deep.py` turns both into findings, lists and pictures.
"""
