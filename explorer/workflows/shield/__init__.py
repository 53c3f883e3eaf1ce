"""A ShieldBench run: its steps and its exports."""
