"""The one path for data: read, manifest, split, fit, dataset; and conversion, the audit and the mean.

The row `photos/7.jpg,cat` of a CSV goes this way:

read      `readers/` and `tables/` make it one of the `Samples`: a name, a path and the label as written.
manifest  The task turns `cat` into a class. A look at a few files gives `data` its kind (`manifest.py`, `kinds/`).
split     The file is hashed, and that hash and the seed put it in train or val (`scan.py`, `split.py`).
fit       The task and each kind learn from train alone. The network is then built; the model keeps the fit as JSON.
store     The kind decodes it into a store (`convert.py`). Another split copies that record (`copying.py`).
dataset   `Dataset.take` gathers the batch, channels first and BGR, and the kind applies what it learned.

`evaluate` takes the same steps with the model's kinds and classes, and no store (`new_data.py`). `predict` and the
served model use the same readers and kinds. So do a Python program's samples (`memory.py`), whose PIL images become
lossless files' contents, so that there is one decoder.

A fold's train and val are positions in all of train (`folds.py`, `Scan.stored`), which is converted and audited once.
"""
