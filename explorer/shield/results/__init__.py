"""What follows from a run's stored tables. None of it needs torch."""
