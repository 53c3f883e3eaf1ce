"""Prompts: pinned sources, suites and their splits, and users' own files."""
