"""Language models: which one, how to load it, and how to read its residual stream."""
