"""A ShieldBench run: its steps, its reports and its exports."""
