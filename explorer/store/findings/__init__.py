"""Queries that derive the geometry paper's tables from stored results."""
