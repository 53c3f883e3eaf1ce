"""The labelled prompts that a detector is fitted on, and those that it is reported on."""
