"""Only `serving`: models that are logged in MLflow name that module by this path, so it cannot move."""
