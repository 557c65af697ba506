"""A real control plane on loopback, with a simulated node."""
