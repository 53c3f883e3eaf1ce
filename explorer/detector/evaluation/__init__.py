"""How well a detector does: on labelled prompts, changed prompts and edited models."""
