"""Resumable steps that join the domain packages to the store."""
