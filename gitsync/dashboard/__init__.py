"""Read-only pages and their JSON API."""
