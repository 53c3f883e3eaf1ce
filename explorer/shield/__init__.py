"""ShieldBench: safety edits, the fine-tuning that stresses them, and how both are measured."""
