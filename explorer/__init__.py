"""Harm Geometry Explorer."""
