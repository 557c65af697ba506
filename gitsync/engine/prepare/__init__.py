"""Prepare: from rendered manifests to objects with an address, our marks and a digest."""
