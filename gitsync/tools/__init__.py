"""Finding, installing and running outside programs, with limits."""
