"""A pipeline bound to its data, the table of stages, and the runner that takes a plan through them."""
