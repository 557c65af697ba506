"""Assess: a verdict for each object."""
