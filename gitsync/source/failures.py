"""Git's complaints, in plain words with a next step."""

import re

from gitsync.model.errors import SourceError
from gitsync.model.redact import redact
from gitsync.source.process import GitFailed
from gitsync.source.remote import Remote

_ABSENT = re.compile(
    r"couldn't find remote ref|not our ref|unadvertised object|no such remote ref|want \w+ not valid", re.I
)

# Each is the remote's doing or the network's, so none is a reason to distrust the cache.
# They leave out git's own words, which hold times and addresses: a lasting error must read the same.
_CAUSES = (
    (
        "REMOTE HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        "its SSH host key is not the one on record. Confirm the new key with the host's owner, "
        "then update auth.knownHosts or your known_hosts file",
    ),
    (
        "Host key verification failed",
        "its SSH host key is unknown. Check the key that ssh-keyscan prints, "
        "then add it to auth.knownHosts or your known_hosts file",
    ),
    ("Load key .*:", "the SSH key cannot be loaded. Give auth.sshKey a private key with no passphrase"),
    (
        r"Permission denied \(|Permission denied, please",
        "the host refused the SSH key. Set auth.sshKey, and give its public key read access",
    ),
    (
        "could not read (Username|Password)",
        "it asks for credentials, or does not exist. Check the URL; for a private repository set auth.token",
    ),
    (
        "Authentication failed|returned error: 40[13]",
        "the host refused the credentials. Check that the token is current and may read this repository",
    ),
    (
        "certificate|CA cert|trust anchors",
        "its TLS certificate is not trusted. Check the host name; for a private authority set auth.caFile",
    ),
    ("Could not resolve (host|proxy)", "the host name does not resolve. Check the URL and DNS"),
    (
        "Failed to connect|Couldn't connect|Connection (refused|timed out|reset|closed)|is unreachable"
        "|No route to host|Operation too slow|Empty reply|timed out",
        "the host does not answer. Check that it is up, and the URL and the network",
    ),
    (r"returned error: (429|5\d\d)", "the host is failing or overloaded. Check its status, and try again"),
    (
        "dubious ownership",
        "it belongs to another user. Allow it with git config --global --add safe.directory PATH",
    ),
    (
        "repository .*not found|does not appear to be a git repo|could not be found|is this a git repository",
        "there is no such repository. Check the URL, and that the credentials may read it",
    ),
    ("No space left on device", "the disk is full. Free some space, or set GITSYNC_CACHE_DIR"),
    (
        "mismatched algorithms",
        "it uses SHA-256 object names, which gitsync cannot read. Use a SHA-1 repository",
    ),
)


def is_absent(failure: GitFailed) -> bool:
    """The remote answered, and has no such ref or commit to give."""
    return bool(_ABSENT.search(str(failure)))


def may_be_a_refused_request(failure: GitFailed) -> bool:
    """The server was reached and let us in, so asking in another way may help."""
    return not is_absent(failure) and ("RPC failed" in str(failure) or not known_cause(failure))


def known_cause(failure: GitFailed) -> str | None:
    return next((cause for pattern, cause in _CAUSES if re.search(pattern, str(failure), re.I)), None)


def explain(remote: Remote, failure: GitFailed) -> SourceError:
    lines = [line.strip() for line in redact(str(failure)).splitlines() if line.strip()]
    errors = [line for line in lines if not line.startswith(("warning:", "hint:"))]
    said = " ".join(errors[:2])[:400].rstrip(".") or "nothing"
    cause = known_cause(failure) or f'git said "{said}". Try git ls-remote on that URL'
    return SourceError(f"cannot fetch {remote}: {cause}.")
