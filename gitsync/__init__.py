"""Keeps Kubernetes clusters equal to Git."""

__version__ = "0.1.0"
