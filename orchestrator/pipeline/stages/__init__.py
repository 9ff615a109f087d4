"""The stages. Each file but `stage.py` registers one in `STAGES`."""
