"""Readers of the journal: MLflow and the console."""
