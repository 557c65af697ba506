"""What gitsync stores in the cluster."""
