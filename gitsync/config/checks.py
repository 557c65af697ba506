"""What the types alone cannot say about the settings."""

import re
from collections.abc import Callable, Iterator
from zoneinfo import ZoneInfo

from gitsync.config.app import App
from gitsync.config.names import (
    DIR,
    LABEL_RULE,
    OF_A_CLUSTER,
    is_artifact,
    is_dns_label,
    is_remote,
    normalise_path,
    split_address,
)
from gitsync.config.settings import Settings
from gitsync.config.windows import check_schedule
from gitsync.model.versions import check_range

# Keys and indexes as the file spells them.
Location = tuple[str | int, ...]
Fault = tuple[Location, str]

_ACCOUNT = re.compile(r"[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?")
_GIT_URL = re.compile(r"(?:https?|ssh|file)://|[^@/:\s]+@[^@/\s]+:", re.IGNORECASE)
_ARTIFACTS = re.compile(r"oci://[^/@\s]+(?:/[a-z0-9][a-z0-9_.-]*)+/?")
_ARTIFACT_REF = re.compile(r"\w[\w.+-]{,127}|sha256:[0-9a-f]{64}", re.ASCII)
_RELEASE = re.compile(r"[a-z0-9](?:[-.a-z0-9]{0,51}[a-z0-9])?")


def settings_faults(settings: Settings) -> Iterator[Fault]:
    if settings.state_namespace is not None and not is_dns_label(settings.state_namespace):
        yield ("stateNamespace",), f"{settings.state_namespace!r} is not a namespace's name; {LABEL_RULE}"
    for prefix, target in settings.mirrors.items():
        if cause := mirror_fault(prefix, target):
            yield ("mirrors",), cause
    names = [cluster.name for cluster in settings.clusters]
    for index, name in enumerate(names):
        if not is_dns_label(name):
            yield ("clusters", index, "name"), f"{name!r} is not a valid name; {LABEL_RULE}"
        elif names.index(name) < index:
            yield (
                ("clusters", index, "name"),
                f"an earlier cluster is also named {name}; give each its own name",
            )
    addresses: dict[Location, str | None] = {
        ("listen",): settings.listen,
        ("dashboard", "listen"): settings.dashboard.listen if settings.dashboard else None,
    }
    ports = set()
    for location, address in addresses.items():
        if address is None:
            continue
        try:
            host, port = split_address(address)
        except ValueError as error:
            yield location, str(error)
            continue
        if port and (host, port) in ports:
            yield location, "the dashboard cannot share the address in `listen`; give it another port"
        ports.add((host, port))


def mirror_fault(prefix: str, target: str) -> str | None:
    if not all(_GIT_URL.match(url) or is_artifact(url) for url in (prefix, target)):
        return "both sides of a mirror start with https://, http://, ssh://, file://, oci:// or USER@HOST:"
    if re.match(r"(?:https?|oci)://[^/]*@", prefix):
        return "write the address that a mirror replaces without credentials"
    return None


def app_faults(app: App) -> Iterator[Fault]:
    yield from name_faults(app)
    yield from _source_faults(app)
    yield from _range_faults(app)
    yield from _window_faults(app)
    if app.is_pattern and DIR not in app.name:
        yield ("name",), f'a path with * makes many apps, so the name must hold {DIR}, as in "team-{DIR}"'
    if app.renderer and not app.renderer.trusted:
        cause = (
            "a renderer runs the repository's code with the daemon's rights; allow that with `trusted: true`"
        )
        yield ("renderer",), cause


def name_faults(app: App) -> Iterator[Fault]:
    for location, written, what in _names(app):
        name = OF_A_CLUSTER.sub("x", written) if app.is_fleet else written
        if DIR in name and not app.is_pattern:
            yield location, f"{DIR} stands for a directory, so the app's path needs a *, as in teams/*"
        elif location == ("serviceAccount",):
            *namespace, account = name.replace(DIR, "x").split("/", 1)
            if not _ACCOUNT.fullmatch(account) or not all(map(is_dns_label, namespace)):
                yield location, f"{name!r} is not {what}; give NAME or NAMESPACE/NAME, in lower case"
        elif location[0] == "helm":
            if not _RELEASE.fullmatch(name.replace(DIR, "x")):
                yield (
                    location,
                    f"{name!r} is not {what}; use at most 53 lower-case letters, digits and hyphens",
                )
        elif not is_dns_label(
            _sample(name) if location[0] == "allowedNamespaces" else name.replace(DIR, "x")
        ):
            yield location, f"{name!r} is not {what}; {LABEL_RULE}"


def _names(app: App) -> Iterator[tuple[Location, str, str]]:
    yield ("name",), app.name, "a valid app name"
    if app.namespace is not None:
        yield ("namespace",), app.namespace, "a namespace's name"
    if app.service_account is not None:
        yield ("serviceAccount",), app.service_account, "a ServiceAccount's name"
    if app.helm.release_name is not None:
        yield ("helm", "releaseName"), app.helm.release_name, "a release name"
    for index, pattern in enumerate(app.allowed_namespaces or ()):
        yield ("allowedNamespaces", index), pattern, "a namespace's name or pattern"


def _sample(pattern: str) -> str:
    """One name that the pattern matches."""
    return re.sub(r"\{dir\}|[*?]|\[[^\]]+\]", "x", pattern)


def _artifact_faults(app: App) -> Iterator[Fault]:
    if not _ARTIFACTS.fullmatch(app.repo):
        yield (
            ("repo",),
            "write oci://HOST/NAME in lower case, with any tag in `ref` and credentials in `auth`",
        )
    if app.ref is not None and not _ARTIFACT_REF.fullmatch(app.ref):
        yield ("ref",), f"{app.ref!r} is not a tag or a sha256: digest; for a range, use `semver`"
    if app.signed_by and not app.signed_by.uses_cosign:
        yield ("signedBy",), "an artifact is signed with cosign; list its keys in cosignKeys, or use keyless"


def _range_faults(app: App) -> Iterator[Fault]:
    if app.semver is not None and app.ref is not None:
        yield ("semver",), "give ref or semver, not both"
    if app.tag_filter is not None and app.semver is None:
        yield ("tagFilter",), "it narrows a range; give `semver` too"
    texts: list[tuple[Location, str | None, Callable[[str], object]]] = [
        (("semver",), app.semver, check_range),
        (("helm", "version"), app.helm.version, check_range),
        (("tagFilter",), app.tag_filter, re.compile),
        (("helm", "tagFilter"), app.helm.tag_filter, re.compile),
    ]
    for location, text, check in texts:
        try:
            if text is not None:
                check(text)
        except ValueError as error:
            yield location, str(error)
        except re.error as error:
            yield location, f"{text!r} is not a regular expression: {error}"


def _git_faults(app: App) -> Iterator[Fault]:
    if app.signed_by and not (app.signed_by.ssh_keys or app.signed_by.gpg_key_files):
        yield (
            ("signedBy",),
            "keyless and cosignKeys are for an oci:// repo; for commits list sshKeys or gpgKeyFiles",
        )
    if not app.repo.strip():
        yield ("repo",), "it is empty; give a Git URL or a directory"
    elif is_remote(app.repo) and not _GIT_URL.match(app.repo):
        yield ("repo",), "a Git URL starts with https://, http://, ssh://, file:// or USER@HOST:"
    if app.ref is not None and (not app.ref or app.ref.startswith("-") or re.search(r"[\s:*?\[\\]", app.ref)):
        yield (
            ("ref",),
            f"{app.ref!r} is not a branch, tag or commit; leave it out to follow the remote's HEAD",
        )


def _source_faults(app: App) -> Iterator[Fault]:
    yield from _artifact_faults(app) if is_artifact(app.repo) else _git_faults(app)
    if "**" in app.path:
        yield ("path",), "** is not supported; use one * for each level of directories"
    try:
        path = normalise_path(app.path)
    except ValueError as error:
        yield ("path",), str(error)
        return
    for index, file in enumerate(app.helm.values_files):
        try:
            normalise_path(f"{path}/{file}")
        except ValueError as error:
            yield ("helm", "valuesFiles", index), str(error)


def _window_faults(app: App) -> Iterator[Fault]:
    for index, window in enumerate(app.windows):
        try:
            check_schedule(window.schedule)
        except ValueError as error:
            form = 'give minute, hour, day, month and weekday, as in "0 9 * * mon-fri"'
            yield ("windows", index, "schedule"), f"{window.schedule!r} is not a schedule: {error}; {form}"
        try:
            ZoneInfo(window.time_zone)
        except (KeyError, ValueError, OSError):
            cause = f"{window.time_zone!r} is not a time zone; give one such as UTC or Europe/Berlin"
            yield ("windows", index, "timeZone"), cause
