"""From a table's cells to samples. What every run imports of it, such as `titles` and `encoding`, loads no pyarrow."""
