"""What a container prints may quote any Secret that it reads, also one from outside the app."""

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import SECRETS
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.plan.pod_references import configuration_used
from gitsync.model.fields import ABSENT, EVERY, expand, with_field
from gitsync.model.objects import Json
from gitsync.model.redact import masks_in_force, protect_object

_TERMINATION_MESSAGES = [
    ("status", containers, EVERY, state, "terminated", "message")
    for containers in ("initContainerStatuses", "containerStatuses")
    for state in ("state", "lastState")
]


async def protect_secrets_of(api: Api, pod: Json) -> bool:
    """Returns whether each could be read. If not, what the pod prints cannot be shown."""
    uses = configuration_used(pod["spec"], pod["metadata"]["namespace"])
    try:
        for key in {each.object for each in uses if each.object.type == kinds.SECRET}:
            protect_object(await api.find(SECRETS.path_of(key)) or {})
    except ApiError:
        return False
    return True


async def safe_to_quote(api: Api, pod: Json) -> Json:
    """The pod, without its termination messages unless the masks now know its Secrets."""
    masks_in_force().show([pod["metadata"]["name"]])
    messages = [path for pattern in _TERMINATION_MESSAGES for path in expand(pod, pattern)]
    if messages and not await protect_secrets_of(api, pod):
        for path in messages:
            pod = with_field(pod, path, ABSENT)
    return pod
