"""What the engine knows of a cluster, kept true by watches."""
