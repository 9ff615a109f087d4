"""From a table's cells to samples. What every run imports of it, such as `titles` and `encoding`, loads no pyarrow.

`sheet.py` finds the titles and the rows, `roles.py` what each column is for, and `types.py` reads each in its type.
`reading.py` makes the input columns one field, of the kind `kinds/table.py`. `encoding.py` holds what is fitted.
"""
