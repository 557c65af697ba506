"""Chat, Alertmanager, generic webhooks and commit statuses."""
