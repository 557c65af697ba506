"""Object to verdict. Pure."""
