"""A geometry run: from prompts to activations, directions and analyses."""
