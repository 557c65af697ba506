"""Argo CD's ApplicationSet, as the Applications that it makes."""
