data: {train: table.csv, task: regress, columns: {label: price}}
network: {layers: {fc: {type: InnerProduct, num_output: classes}}}
solver: {max_iter: 10, ema: 0.9}
