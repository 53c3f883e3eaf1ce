"""The prompts of each role, and all the text that is trained towards."""
