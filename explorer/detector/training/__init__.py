"""Fitting a detector: its data, the probe's fit, and a user's corrections."""
