"""Masks: which image each belongs to, and which class each of their values and colours is."""
