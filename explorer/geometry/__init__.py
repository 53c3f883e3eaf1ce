"""Directions, scores and metrics, as plain functions of NumPy arrays."""
