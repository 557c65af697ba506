"""What a configuration needs on this machine: secrets, files and programs."""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gitsync.config.app import App
from gitsync.config.base import SecretRef, Section
from gitsync.config.images import ImageUpdate
from gitsync.config.names import DIR, is_artifact, is_remote
from gitsync.config.rendering import Helm, Kustomize
from gitsync.config.settings import Settings
from gitsync.model.errors import GitsyncError, ToolError
from gitsync.model.plural import counted
from gitsync.tools.locations import find_program


class Finding(NamedTuple):
    level: Literal["ok", "note", "warning", "problem"]
    text: str


def local_findings(settings: Settings) -> Iterator[Finding]:
    secrets = [each for each in dict.fromkeys(_secrets(settings)) if DIR not in (each.file or each.env or "")]
    unreadable = [cause for secret in secrets if (cause := _why_unreadable(secret))]
    yield from (Finding("warning", cause) for cause in unreadable)
    if secrets and not unreadable:
        yield Finding("ok", f"{counted(len(secrets), 'secret')} can be read")

    paths = {path: f"app {app.name}" for app in settings.apps for path in _paths(app)}
    needed = {program: f"app {app.name}" for app in settings.apps for program in _programs(app)}
    for update in settings.image_updates:
        paths |= dict.fromkeys(_update_paths(update), "imageUpdates")
        needed |= dict.fromkeys(_update_programs(update), "imageUpdates")
    for path, user in paths.items():
        if not os.access(path, os.R_OK):
            yield Finding("warning", f"{user}: {path} is missing or unreadable")

    found = []
    for program in dict.fromkeys([*needed, *(("kustomize", "helm") if settings.apps else ())]):
        try:
            find_program(program)
            found.append(program)
        except ToolError as error:
            if program in needed:
                yield Finding("warning", f"{needed[program]}: {error}")
            else:
                yield Finding("note", f"{error} Only apps whose files use it need it.")
    if found:
        yield Finding("ok", f"found {', '.join(found)}")


def _secrets(value: object) -> Iterator[SecretRef]:
    if isinstance(value, SecretRef):
        yield value
    elif isinstance(value, Section | tuple):
        for item in vars(value).values() if isinstance(value, Section) else value:
            yield from _secrets(item)


def _why_unreadable(secret: SecretRef) -> str:
    try:
        secret.read()
    except GitsyncError as error:
        return str(error)
    return ""


def _paths(app: App) -> Iterator[str]:
    if not is_remote(app.repo):
        yield app.repo
    if app.auth:
        yield from filter(None, (app.auth.known_hosts, app.auth.ca_file))
    if app.signed_by:
        yield from app.signed_by.gpg_key_files
    for signers in filter(None, (app.signed_by, app.helm.signed_by)):
        yield from filter(None, (*signers.cosign_keys, signers.trusted_root))
    if app.decryption and (vault := app.decryption.vault) and vault.ca_file and DIR not in vault.ca_file:
        yield vault.ca_file
    if app.cluster and app.cluster.kubeconfig:
        yield app.cluster.kubeconfig


def _programs(app: App) -> list[str]:
    remote = is_remote(app.repo) and not is_artifact(app.repo)
    wanted = {
        "git": remote or (app.followed and not is_remote(app.repo)),
        "ssh": remote and _is_ssh(app.repo),
        "ssh-keygen": app.signed_by and app.signed_by.ssh_keys,
        "gpg": app.signed_by and app.signed_by.gpg_key_files,
        "cosign": any(each and each.keyless for each in (app.signed_by, app.helm.signed_by)),
        "kustomize": app.patches or app.kustomize != Kustomize() or (app.flux and not app.helm.release_name),
        "helm": app.helm != Helm() or app.kustomize.helm_charts,
        "sops": app.decryption,
    }
    # A command with a slash is the repository's own script.
    if app.renderer and "/" not in app.renderer.command[0]:
        wanted[app.renderer.command[0]] = True
    return [program for program, is_needed in wanted.items() if is_needed]


def _update_paths(update: ImageUpdate) -> Iterator[str]:
    for auth in filter(None, (update.auth, *(policy.auth for policy in update.policies))):
        yield from filter(None, (auth.known_hosts, auth.ca_file))


def _update_programs(update: ImageUpdate) -> Iterator[str]:
    yield "git"
    if _is_ssh(update.repo):
        yield "ssh"
    if update.signing_key:
        yield "ssh-keygen" if update.signing_key.ssh_key else "gpg"


def _is_ssh(repo: str) -> bool:
    return "://" not in repo or repo.startswith("ssh://")
