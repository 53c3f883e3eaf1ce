"""Suites: the built-in ones, one made from a user's file, and the checks on them."""
