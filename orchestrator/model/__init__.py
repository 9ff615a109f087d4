"""Only `serving`: models that are logged in MLflow name that module by this path, so it cannot move."""

CODE = "code.zip"
"""Beside a logged model's folder: this package, and the model's plugins."""
