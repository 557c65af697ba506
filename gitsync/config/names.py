"""The forms of names, paths and addresses in the settings."""

import posixpath
import re

DIR = "{dir}"
# Not {{cluster}} or ${cluster}, which dashboards and scripts have.
OF_A_CLUSTER = re.compile(r"(?<![{$])\{(?:cluster|label\.(?P<label>[\w./-]+))\}")
# An installation's configuration, and where it mounts its Secret.
CONFIG_MAP, CONFIG_FILE = "gitsync-config", "gitsync.yaml"
SECRETS_DIR = "/etc/gitsync/secrets"
# In the place of an app's name, in the log and in alerts.
IMAGE_UPDATES = "image-updates"
LABEL_RULE = "use at most 63 lower-case letters, digits and hyphens, with no hyphen at either end"

_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9._-]*)):(?P<port>[0-9]{1,5})")


def fleet_of(name: str) -> str:
    """A target is named APP.CLUSTER or APP.STAGE. No other app's name has a dot."""
    return name.partition(".")[0]


def is_dns_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text))


def as_dns_label(text: str) -> str:
    return re.sub(r"[^-a-z0-9]+", "-", text.lower())[:63].strip("-")


def is_remote(repo: str) -> bool:
    """A Git URL or `host:path`, as opposed to a directory. As in Git, a colon before any slash decides."""
    return bool(re.match(r"[^/]+:", repo))


def is_artifact(repo: str) -> bool:
    return repo.startswith("oci://")


def can_be_fetched(revision: str, repo: str) -> bool:
    """A directory's revision is a digest too, but nothing keeps the files that it stood for."""
    return is_artifact(repo) or not revision.startswith("sha256:")


def normalise_path(path: str) -> str:
    """A path in a repository as `a/b`, or "." for its root. Raises ValueError if it leads outside."""
    if "\\" in path:
        raise ValueError(f"{path!r} holds a backslash; separate directories with /")
    normal = posixpath.normpath(path.lstrip("/"))
    if normal.partition("/")[0] == "..":
        raise ValueError(f"{path!r} leads out of the repository; give a path within it")
    return normal


def split_address(text: str) -> tuple[str, int]:
    """Reads `host:port` or `[ipv6]:port`; `:port` means every IPv4 interface. Raises ValueError."""
    match = _ADDRESS.fullmatch(text)
    if not match or int(match["port"]) > 65535:
        raise ValueError(f"{text!r} is not an address to listen on; give HOST:PORT, such as 127.0.0.1:9292")
    return match["ipv6"] or match["host"] or "0.0.0.0", int(match["port"])
