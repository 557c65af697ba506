def config_map(namespace, name, **data):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def in_turn(*faults, when=lambda _: True):
    """A proxy's `before` hook that gives the next matching requests these faults, and then none."""
    remaining = iter(faults)
    return lambda request: next(remaining, None) if when(request) else None
