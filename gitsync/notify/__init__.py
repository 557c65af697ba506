"""Slack, generic webhooks and commit statuses."""
