"""The six stages, and the runner that takes a plan through them."""
