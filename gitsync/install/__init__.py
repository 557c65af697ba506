"""The manifests that install gitsync in a cluster."""
