"""Flux and Argo CD resources to a gitsync configuration."""
