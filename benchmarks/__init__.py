"""Benchmarks. Each runs both sides on the same input and checks that they agree."""
