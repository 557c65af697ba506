"""Objects that an app only looks at: configuration that its pods read, and what it depends on."""

from gitsync.model.objects import ObjectId
from gitsync.sync.round import Round
from gitsync.sync.view.outsiders import Reference


async def look_at(round: Round, key: ObjectId) -> Reference | None:
    """None if there is no such object. Its next change rings the app's bell. Raises ApiError."""
    resource = round.cluster.discovery.find(key.group, key.kind)
    if resource is None:
        return None
    round.engine.bells.listen(round.app.name, key)
    return (await round.cluster.references.open_as_app(resource, key.namespace, round.api)).get(key)
