"""The one path for data: read, manifest, split, fit, dataset; and conversion, the audit and the mean."""
