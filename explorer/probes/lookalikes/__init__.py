"""Where a model tells a harmful request from a benign one that looks just like it."""
