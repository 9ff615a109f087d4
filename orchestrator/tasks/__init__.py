"""What the labels mean: a class for each task, in a file of its own. No other package asks which task it is."""
