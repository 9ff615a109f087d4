"""Each prints its samples a second on one workload. They run in processes of their own."""
