"""A whole installation, from a few choices."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from gitsync.config.app import App
from gitsync.config.checks import app_faults
from gitsync.config.names import (
    DIR,
    LABEL_RULE,
    SECRETS_DIR,
    as_dns_label,
    is_dns_label,
    is_remote,
    normalise_path,
)
from gitsync.config.reading import MIN_TOKEN_LENGTH
from gitsync.install import rbac, workload
from gitsync.install.workload import PORT, SECRET
from gitsync.model.errors import SourceError, UsageError
from gitsync.model.objects import Json
from gitsync.model.yamltext import dump_yaml
from gitsync.source.urls import parse

_CLUSTER_SCOPED = {"Namespace", "ClusterRole", "ClusterRoleBinding"}
_OPTIONS = {"namespace": "--app-namespace"}
_HINTS = f"""\
# To use these, create the Secret {SECRET} with the keys that they name.
# defaults:
#   auth:
#     token: {{file: {SECRETS_DIR}/git-token}}
# webhook:
#   secret: {{file: {SECRETS_DIR}/webhook-secret}}
# notifications:
# - type: slack
#   url: {{file: {SECRETS_DIR}/slack-url}}
"""


@dataclass(frozen=True)
class Installation:
    repo: str
    image: str
    ref: str | None = None
    path: str = "."
    name: str | None = None
    namespace: str | None = None
    app_namespace: str | None = None
    namespace_only: bool = False
    service_account: str | None = None
    replicas: int = 2

    def objects(self) -> list[Json]:
        """In an order that applies in one go. Raises UsageError."""
        self._check()
        namespace = self.namespace
        if self.service_account:
            rights = []
        elif self.namespace_only:
            rights = [*rbac.state_rights(), *rbac.namespace_rights()]
        else:
            namespace = namespace or workload.NAME
            rights = [workload.namespace(namespace), *rbac.state_rights(), *rbac.cluster_rights(namespace)]
            # Enforcing a level in a namespace that others may use would shut out their pods.
            if namespace != workload.NAME:
                rights[0]["metadata"]["labels"] = workload.LABELS
        objects = [
            *rights,
            workload.config_map(self.configuration()),
            workload.service(),
            workload.deployment(self.image, self.replicas, self.service_account or workload.NAME),
        ]
        for body in objects:
            if namespace and body["kind"] not in _CLUSTER_SCOPED:
                body["metadata"]["namespace"] = namespace
        return objects

    def configuration(self) -> str:
        app = self._app().model_dump(by_alias=True, exclude_defaults=True)
        return dump_yaml({"version": 1, "listen": f"0.0.0.0:{PORT}", "apps": [app]}) + _HINTS

    def _app(self) -> App:
        try:
            path = normalise_path(self.path)
        except ValueError as error:
            raise UsageError(f"--path: {error}") from None
        last = PurePosixPath(path).name or PurePosixPath(parse(self.repo).path).name.removesuffix(".git")
        derived = DIR if "*" in path else as_dns_label(last)
        app = App(
            name=self.name or derived,
            repo=self.repo,
            ref=self.ref,
            path=path,
            namespace=self.app_namespace,
            create_namespace=bool(self.app_namespace) and not (self.namespace_only or self.service_account),
        )
        if faults := [f"{_OPTIONS.get(str(at[0]), f'--{at[0]}')}: {cause}" for at, cause in app_faults(app)]:
            raise UsageError("\n".join(faults))
        return app

    def _check(self) -> None:
        if not is_remote(self.repo):
            raise UsageError(
                "--repo: the daemon cannot see your directories; give the repository's clone URL"
            )
        try:
            address = parse(self.repo)
        except SourceError as error:
            raise UsageError(f"--repo: {error}") from None
        if address.password or (address.is_http and len(address.username) >= MIN_TOKEN_LENGTH):
            raise UsageError(
                "--repo: the URL holds credentials, which would end up in a ConfigMap. Leave them out, "
                f"put the token in the Secret {SECRET} and set `auth` in the configuration"
            )
        if not re.fullmatch(r"\w[\w.:/@+-]*", self.image):
            raise UsageError(f"--image: {self.image!r} is not an image; give REGISTRY/NAME:TAG")
        if self.namespace is not None and not is_dns_label(self.namespace):
            raise UsageError(f"--namespace: {self.namespace!r} is not a namespace's name; {LABEL_RULE}")
        if self.service_account is not None and not all(map(is_dns_label, self.service_account.split("."))):
            raise UsageError(f"--service-account: {self.service_account!r} is not a valid name; {LABEL_RULE}")
