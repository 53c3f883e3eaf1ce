"""Scores the files of formats 1 and 2, and nothing else."""
