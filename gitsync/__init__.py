"""Keeps Kubernetes clusters equal to Git."""
