"""Detectors in the store: which one is used, and at what threshold."""
