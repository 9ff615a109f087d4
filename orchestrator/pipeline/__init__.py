"""The pipeline file: its schema, its loading, and the plan made from it."""
