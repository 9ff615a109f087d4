"""Layers, graphs, presets, prototxt and weights."""
