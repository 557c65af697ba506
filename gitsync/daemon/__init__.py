"""When to sync: polls, webhooks, drift, requests and leases."""
