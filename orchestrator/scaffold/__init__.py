"""`orchestrator init`: the layout that some data has, and a first pipeline file for it."""
