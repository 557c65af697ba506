"""From the arguments of `sync`, `diff` and `render` to the settings that the engine takes."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from gitsync.apps.patterns import could_make
from gitsync.config.app import App
from gitsync.config.checks import app_faults, mirror_fault
from gitsync.config.fleets import in_stage
from gitsync.config.load import load_settings
from gitsync.config.names import DIR, fleet_of, is_dns_label, is_remote, normalise_path
from gitsync.config.rendering import Helm
from gitsync.config.settings import Settings
from gitsync.engine.setup import Setup
from gitsync.model.errors import UsageError
from gitsync.model.yamltext import MAX_BYTES

STDIN = "-"
_TAGGED = re.compile(r"(?P<repo>oci://[^/]+/[^:@]+)(?::(?P<tag>[^@]+))?(?:@(?P<digest>.+))?")
_OPTION_OF_FIELD = {"repo": "--from", "helm": "--values"}


@dataclass(frozen=True)
class Target:
    names: Sequence[str] = ()
    config: Path | None = None
    source: str | None = None
    ref: str | None = None
    path: str | None = None
    name: str | None = None
    namespace: str | None = None
    values: Sequence[str] = ()
    trust_ref: bool = False
    # App fields given as options; those that were not given are None or False.
    overrides: Mapping[str, Any] = field(default_factory=dict)
    semver: str | None = None
    mirrors: Sequence[str] = ()
    is_preview: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any], *, is_preview: bool = False) -> "Target":
        """From a command's arguments, by the names that all those commands have for them."""
        return cls(
            names=arguments["apps"] or (),
            values=arguments["values"] or (),
            mirrors=arguments["mirror"] or (),
            trust_ref=arguments.get("trust_ref", False),
            overrides={
                key: arguments.get(key) for key in ("create_namespace", "prune", "recreate", "children")
            },
            is_preview=is_preview,
            **{
                key: arguments[key]
                for key in ("config", "source", "ref", "path", "name", "namespace", "semver")
            },
        )

    def setup(
        self, kubeconfig: str | None = None, context: str | None = None, state_namespace: str | None = None
    ) -> Setup:
        """Raises UsageError."""
        if self.config is not None and self.source is not None:
            raise UsageError("-c and --from exclude each other. Give one of them")
        if self.config is not None:
            settings = self._configured(self.config)
        elif self.source is not None:
            settings = Settings(apps=(self._app(self.source),))
        else:
            raise UsageError("say where the manifests are: --from DIRECTORY, --from GIT_URL or -c FILE")
        is_trusted = self.trust_ref or not (self.is_preview and (self.ref or self.semver))
        stdin = _read_stdin() if self.source == STDIN else None
        return Setup(
            settings,
            self.config,
            kubeconfig,
            context,
            state_namespace,
            stdin,
            parse_mirrors(self.mirrors),
            self.is_preview,
            is_trusted,
        )

    def _configured(self, config: Path) -> Settings:
        options = {"--path": self.path, "--name": self.name, "--values": self.values, "--semver": self.semver}
        for option, given in options.items():
            if given:
                raise UsageError(f"{option} goes with --from. With -c, set it on the app in {config}")
        settings = load_settings(config)
        if not settings.apps:
            raise UsageError(f"{config} has no apps. List them under `apps:`")
        return settings.model_copy(update={"apps": tuple(map(self._adjusted, settings.apps))})

    def _adjusted(self, app: App) -> App:
        app = app.model_copy(update={"namespace": app.namespace or self.namespace})
        may_have_it = app.children or any(could_make(app, fleet_of(name)) for name in self.names)
        if self.names and not may_have_it:
            return app
        if self.ref is not None and self.ref != app.ref:
            settings = [app, *(in_stage(app, stage) for stage in app.stages)]
            if any(each.renderer or each.decryption for each in settings) and not self.trust_ref:
                power = (
                    "run its code with your rights"
                    if any(each.renderer for each in settings)
                    else "have your secrets decrypted"
                )
                raise UsageError(
                    f"app {app.name}: whoever wrote {self.ref} could {power}. "
                    "If you trust that ref, add --trust-ref"
                )
            app = _checked(
                app.model_copy(
                    update={
                        "ref": self.ref,
                        "semver": None,
                        "tag_filter": None,
                        "previews": app.ref or "HEAD",
                    }
                )
            )
        return app.model_copy(update=self._given())

    def _given(self) -> dict[str, Any]:
        return {key: value for key, value in self.overrides.items() if value}

    def _app(self, source: str) -> App:
        if self.names and not self.overrides.get("children"):
            raise UsageError(
                f"APP chooses among the apps of -c FILE. With --from, say --name {self.names[0]}"
            )
        (repo, path), ref = self._place(source), self.ref
        if ref is None and (tagged := _TAGGED.fullmatch(repo)):
            repo, ref = tagged["repo"], tagged["digest"] or tagged["tag"]
        return _checked(
            App(
                name=_default_name(repo, path) if self.name is None else self.name,
                repo=repo,
                ref=ref,
                previews="HEAD" if self.is_preview and ref else None,
                semver=self.semver,
                path=path,
                namespace=self.namespace,
                helm=Helm(values_files=tuple(self.values)),
                **self._given(),
            )
        )

    def _place(self, source: str) -> tuple[str, str]:
        """The app's `repo` and `path`."""
        try:
            path = normalise_path(self.path or ".")
        except ValueError as error:
            raise UsageError(f"--path: {error}") from None
        if source == STDIN:
            if self.ref or self.semver or self.path:
                raise UsageError("standard input has no refs or paths. Leave out --ref and --path")
            return STDIN, path
        if is_remote(source) and not os.path.exists(source):  # noqa: PTH110 (never raises)
            return source, path
        local = Path(os.path.realpath(os.path.expanduser(source)))  # noqa: PTH111 (never raises)
        if source and local.is_dir():
            is_part = (
                self.ref or self.semver or self.overrides.get("children") or _has_base_above(local / path)
            )
            root = _checkout_around(local) if is_part else local
            return str(root), str(local.relative_to(root) / path)
        if not local.is_file():
            raise UsageError(
                f"--from: {source!r} is no directory, file or Git URL. "
                "Check the path, or write https://HOST/PATH or git@HOST:PATH"
            )
        if self.ref or self.semver or self.path:
            raise UsageError(f"{source} is one file. For --ref or --path, give its repository as --from")
        return str(local.parent), local.name


def parse_mirrors(options: Sequence[str]) -> dict[str, str]:
    mirrors = {prefix: target for prefix, _, target in (each.partition("=") for each in options)}
    for prefix, target in mirrors.items():
        if cause := mirror_fault(prefix, target):
            raise UsageError(f"--mirror takes FROM=TO: {cause}")
    return mirrors


def _has_base_above(directory: Path) -> bool:
    try:
        return any(b"../" in file.read_bytes() for file in directory.glob("[kK]ustomization*"))
    except OSError:  # The render will say what is wrong with the file.
        return False


def _checkout_around(directory: Path) -> Path:
    """Only where needed, as a source is read whole and a checkout can be a home directory."""
    is_bare = (directory / "HEAD").is_file()
    roots = (each for each in (directory, *directory.parents) if (each / ".git").exists())
    return directory if is_bare else next(roots, directory)


def _default_name(repo: str, path: str) -> str:
    if repo == STDIN:
        raise UsageError("an app on standard input needs a name. Add --name APP")
    if "*" in path:
        return DIR
    last = PurePosixPath(path).name or re.split("[/:]", repo.partition("?")[0].rstrip("/"))[-1]
    stem = re.sub(r"\.(git|ya?ml|json)$", "", last.lower())
    name = re.sub("[^a-z0-9]+", "-", stem).strip("-")
    if not is_dns_label(name):
        raise UsageError(f"no app name can be made of {last!r}. Add --name APP")
    return name


def _checked(app: App) -> App:
    checked = app.model_copy(update={"namespace": None, "helm": Helm()}) if app.is_fleet else app
    faults = [
        f"{_OPTION_OF_FIELD.get(str(at[0]), f'--{at[0]}')}: {cause}" for at, cause in app_faults(checked)
    ]
    if faults:
        raise UsageError("\n".join(faults))
    return app


def _read_stdin() -> bytes:
    if sys.stdin.isatty():
        raise UsageError("--from - reads manifests from a pipe, and there is none. Pipe them in")
    return sys.stdin.buffer.read(MAX_BYTES + 1)
