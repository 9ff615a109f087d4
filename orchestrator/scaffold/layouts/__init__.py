"""The ways in which data lies on a disk. Each file registers one, and they take turns on a draft."""
