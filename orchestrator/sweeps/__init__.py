"""Trials and their ranking."""
