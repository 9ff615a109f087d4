"""Devices, running a graph, and scoring."""
