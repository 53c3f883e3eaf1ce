"""Fitting, calibrating, using and exporting a run's detector."""
