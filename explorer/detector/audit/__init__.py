"""Scoring a file: a result for each row, kept as it is known, and the totals."""
