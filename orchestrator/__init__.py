"""Train networks on your own data from one YAML file."""
