"""The spellings of a repository's address."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gitsync.model.errors import SourceError
from gitsync.model.redact import protect

# A user name this long, with no password, is taken for a token.
MIN_TOKEN_LENGTH = 20
# What `host_of` gives for a file:// URL.
LOCAL_FILES = ":"

_URL = re.compile(r"(https?|ssh|file)://", re.IGNORECASE)
_SCP = re.compile(r"(?P<user>[^@/:\s]+)@(?P<host>\[[^\]/]+\]|[^@/:\s]+):(?P<path>.*)", re.DOTALL)
# Up to the last @ before the path; or, where a password holds an unescaped /, up to the @ after that.
_USER_INFO = re.compile(r"(?<=://)(?:[^/]*@|[^/:\[]*:(?!\d*/)[^@]*@)")
_HOST = re.compile(r"\w[\w.-]*|[0-9a-f:.]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-+./]|[./]$|^@?$")
_SSH_ALIASES = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}
_PORTS = {"http": 80, "https": 443, "oci": 443, "ssh": 22}
_AZURE = "dev.azure.com"


@dataclass(frozen=True, slots=True)
class Address:
    url: str  # what git is given: no password, and no user name for HTTP
    scheme: str
    host: str
    port: int | None
    path: str
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def origin(self) -> tuple[str, str, int | None]:
        return self.scheme, self.host, self.port or _PORTS.get(self.scheme)


def is_git_url(text: str) -> bool:
    return bool(_URL.match(text) or _SCP.match(text))


def host_of(text: str) -> str:
    """`host:port` of a repository, a chart repository or a remote base, without credentials."""
    text = re.sub(r"(?i)^git::", "", text)
    if "://" not in text:
        user, host = re.split(r"[/:]", text)[0].rpartition("@")[::2]
        scp = _SCP.match(text)
        text = f"{'ssh' if user else 'https'}://{scp['host'] if scp else host}"
    try:
        parts = urlsplit(display(text))
        return f"{parts.hostname or ''}:{parts.port or _PORTS.get(parts.scheme, '')}"
    except ValueError:
        return ""  # Whoever is given the address says what is wrong with it.


def display(text: str) -> str:
    """Without credentials. An SSH user name is not one."""
    scheme, found, _ = text.partition("://")
    if not found or scheme.lower() == "file":
        return text
    user, _ = _credentials(text)
    kept = f"{user}@" if user and scheme.lower() == "ssh" else ""
    return _USER_INFO.sub(lambda _: kept, text, count=1).partition("?")[0]


def _credentials(text: str) -> tuple[str, str]:
    found = _USER_INFO.search(text)
    user, _, password = found[0].removesuffix("@").partition(":") if found else ("", "", "")
    return user, password


def parse(text: str) -> Address:
    """Raises SourceError for what git should not be given. Credentials in the URL become protected."""
    try:
        address = _split(text)
        if _CONTROL.search(unquote(text)):
            raise ValueError("it holds a control character")
        if address.scheme != "file" and not _HOST.fullmatch(address.host):
            raise ValueError("it has no valid host")
        if address.scheme == "ssh" and (address.username.startswith("-") or address.path.startswith("-")):
            raise ValueError("its user or path starts with a dash")
        if address.is_http and "?" in text.rpartition("@")[2]:
            raise ValueError("it has a query")
        if address.scheme == "file" and address.host not in ("", "localhost"):
            raise ValueError("a file URL needs an absolute path, as in file:///srv/deploy")
        if not address.is_http and not address.path.strip("/"):
            raise ValueError("it has no path")
    except ValueError as error:
        raise SourceError(
            f"{display(text)!r} is not a Git URL: {error}. Copy the clone URL from the repository's page."
        ) from None
    return address


def _split(text: str) -> Address:
    if not _URL.match(text):
        if not (scp := _SCP.match(text)):
            raise ValueError("it does not start with https://, http://, ssh://, file:// or USER@HOST:")
        return Address(text, "ssh", scp["host"].strip("[]").lower(), None, scp["path"], scp["user"])
    scheme, _, rest = display(text).partition("://")
    scheme = scheme.lower()
    url = f"{scheme}://{rest}"
    if scheme == "file":
        host, slash, path = rest.partition("/")
        return Address(url, scheme, host, None, unquote(slash + path))
    user, password = _credentials(text)
    # A token may stand alone, in the place of the user.
    secret = password if password not in ("", "x-oauth-basic") or scheme == "ssh" else user
    if password or len(secret) >= MIN_TOKEN_LENGTH:
        protect(secret)
        protect(unquote(secret))
    parts = urlsplit(url)
    try:
        port = parts.port
    except ValueError:
        raise ValueError("its port is not a number (write ssh://git@HOST/PATH or git@HOST:PATH)") from None
    host, path = parts.hostname or "", unquote(parts.path)
    return Address(url, scheme, host, port, path, unquote(user), unquote(password))


def canonical(text: str) -> str:
    """One spelling for a repository, `host/path`, or an absolute path. For comparing, not for fetching."""
    if text == "-":
        return text
    if not is_git_url(text):
        return display(text).rstrip("/") if "://" in text else os.path.realpath(Path(text).expanduser())
    try:
        address = _split(text)
    except ValueError:
        return display(text)
    if address.scheme == "file":
        return "file://" + os.path.normpath(address.path).removesuffix("/.git").removesuffix(".git")
    path = unquote(address.path).lower().rstrip("/").removesuffix(".git")
    parts = [part for part in path.split("/") if part]
    host = _SSH_ALIASES.get(address.host, address.host)
    if host.endswith((_AZURE, ".visualstudio.com")) or "_git" in parts:
        host, parts = _azure(host, parts)
    elif parts[-3:-2] == ["scm"] and host not in _SSH_ALIASES.values():
        parts = parts[-2:]  # Bitbucket Data Center: [CONTEXT/]scm/PROJECT/REPO
    return "/".join([host, *parts])


def _azure(host: str, parts: list[str]) -> tuple[str, list[str]]:
    if host in (f"ssh.{_AZURE}", "vs-ssh.visualstudio.com"):
        return _AZURE, parts[1:] if parts[:1] == ["v3"] else parts
    if host.endswith(".visualstudio.com"):
        organisation = host.removesuffix(".visualstudio.com")
        host, parts = _AZURE, [organisation, *(part for part in parts if part != "defaultcollection")]
    parts = [part for part in parts if part != "_git"]
    if host == _AZURE and len(parts) == 2:
        parts.append(parts[1])  # a repository named like its project may leave the project out
    return host, parts


def check_ref(ref: str) -> None:
    """The rules of git check-ref-format, and nothing that a refspec or an option would read."""
    if len(ref) > 1024 or _BAD_REF.search(ref):
        raise SourceError(f"{ref[:100]!r} is not a valid ref. Give a branch, a tag or a commit.")
