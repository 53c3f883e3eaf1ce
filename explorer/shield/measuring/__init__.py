"""What is measured of a model as it stands."""
