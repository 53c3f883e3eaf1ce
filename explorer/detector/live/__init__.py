"""Verdicts on an answer as it grows: in the pass of a model, or from any stream of text."""
