preset: tabular
