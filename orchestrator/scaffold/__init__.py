"""`orchestrator init`: the layout that some data has, and a first pipeline file for it.

The files that it writes are the templates in `recipes/`. Its expected times and suggested commands derive from them.
"""
