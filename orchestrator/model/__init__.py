"""A trained model: its folder, prediction and exports."""
