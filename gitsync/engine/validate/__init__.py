"""Validate: a dry run of everything that may have changed. Its result is the diff."""
