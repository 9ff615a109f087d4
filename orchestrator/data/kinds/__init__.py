"""The kinds of field. Each file but `kind.py` registers one in `KINDS`."""
