"""Masks: which image each belongs to, and which class each of their values and colours is.

An ink is what a pixel holds: a value, a colour, or in a palette both.

pair    `pairing.py` and `folders.py` make pairs of the names, and of the masks a column `label`.
survey  `survey.py` decodes each mask once, and remembers its inks. `blur.py` tells areas from what only lines edges.
decide  `meanings.py`, `classes.py` and `reading.py` make a `Legend` of all splits' inks and any class file.
place   One geometry, `formats/placement.py`, takes the image and its mask to the network's size, and the scores back.
paint   `tasks/masks.py` makes classes of the scores at the image's own size, for validation and prediction alike.
"""
