"""A model as MLflow serves it. Logged models name the module `serving` by this path, so it cannot move."""

CODE = "code.zip"
"""Beside a logged model's folder: this package, and the model's plugins."""
