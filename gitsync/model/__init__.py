"""Identities, events, errors and redaction. No I/O."""
