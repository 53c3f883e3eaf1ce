"""The ensemble: ten discriminants from several layers, summed."""
