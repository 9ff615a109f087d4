"""A trained model: its folder, the forward pass and scores, prediction, and exports."""
