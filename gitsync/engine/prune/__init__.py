"""Prune: what Git has dropped, whether it may go, and deleting it."""
