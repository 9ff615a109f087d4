"""From a table's cells to samples. Only `titles` and `column` are imported without a table, so they load no pyarrow."""
