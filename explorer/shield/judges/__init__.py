"""Judges, which give each response a verdict."""
