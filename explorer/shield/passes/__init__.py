"""Passes through a model: likelihoods of targets, generation and training."""
