"""Sources, the split, the audit, conversion and the mean."""
