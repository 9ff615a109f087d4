"""Everything that a run stores: stage folders, the journal and run records."""
