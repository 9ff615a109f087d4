"""The pipeline file: YAML with line numbers, overrides, validation and the schema.

`defaults_list.py` turns `defaults` and the command's choices into files, and `merging.py` lays them and the overrides
over one another, into a `Document` (`composition.py`). `validation.py` makes options of its sections. `defaults.py` is
another matter: the values that a preset, a prototxt or the data bring for keys that the file leaves out.
"""
