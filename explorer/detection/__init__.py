"""The calibrated detector, and the baselines that it is measured against."""
