"""gitsync may sync its own configuration. One that it would refuse must not be there at its next start."""

from pathlib import Path

from gitsync.config.load import parse_settings
from gitsync.config.names import CONFIG_FILE, CONFIG_MAP
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json, ObjectId, dig
from gitsync.model.redact import mask


def refusal(key: ObjectId, body: Json, state_namespace: str) -> tuple[str, str] | None:
    """The cause and the fix."""
    if key.type != ("", "ConfigMap") or not (
        key.name.startswith(CONFIG_MAP) or key.namespace == state_namespace
    ):
        return None
    try:
        if isinstance(text := dig(body, "data", CONFIG_FILE), str):
            parse_settings(text.encode(), Path(CONFIG_FILE))
    except UsageError as error:
        cause = f"holds a configuration that gitsync refuses: {mask(str(error).splitlines()[0])}"
        return cause, "Correct it. If it is for a newer gitsync, upgrade that in a commit before"
    return None
