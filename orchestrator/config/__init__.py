"""The pipeline file: YAML with line numbers, overrides, validation and the schema."""
