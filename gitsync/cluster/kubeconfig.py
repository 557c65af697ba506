"""Kubeconfig files, merged as kubectl merges them. A field that is not listed here is refused by name."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from gitsync.model.errors import ManifestError, UsageError
from gitsync.model.objects import Json
from gitsync.model.yamltext import load_documents


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path(str(info.context)).parent / path


File = Annotated[Path, AfterValidator(_beside_the_file)]
Data = Annotated[bytes, BeforeValidator(lambda text: base64.b64decode(str(text)))]


class _Fields(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value not in (None, "")}

    def _at_most_one(self, *names: str) -> None:
        given = [str(type(self).model_fields[name].alias) for name in names if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other")


class Extension(_Fields):
    name: str = ""
    extension: Any = None


class Cluster(_Fields):
    server: str
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool = False
    certificate_authority: File | None = None
    certificate_authority_data: Data | None = None
    proxy_url: str | None = None
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    @model_validator(mode="after")
    def _one_way_to_trust(self) -> Self:
        self._at_most_one("certificate_authority", "certificate_authority_data", "insecure_skip_tls_verify")
        return self

    def authority(self) -> bytes | None:
        return content(self.certificate_authority, self.certificate_authority_data)


class Variable(_Fields):
    name: str
    value: str = ""


class Exec(_Fields):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    command: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class Oidc(_Fields):
    idp_issuer_url: str
    client_id: str
    client_secret: str = ""
    id_token: str = ""
    refresh_token: str = ""
    idp_certificate_authority: Path | None = None  # kubectl counts this one from the working directory
    idp_certificate_authority_data: Data | None = None
    extra_scopes: str = ""  # only for the first login, which another program makes


class AuthProvider(_Fields):
    name: Literal["oidc"]
    config: Oidc

    @model_validator(mode="before")
    @classmethod
    def _still_exists(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (name := fields.get("name")) != "oidc":
            raise ValueError(f"{name} is no provider that kubectl has; an exec plugin takes its place")
        return fields


class User(_Fields):
    client_certificate: File | None = None
    client_certificate_data: Data | None = None
    client_key: File | None = None
    client_key_data: Data | None = None
    token: str = ""
    token_file: File | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    extensions: tuple[Extension, ...] = ()

    @model_validator(mode="after")
    def _is_one_identity(self) -> Self:
        self._at_most_one("client_certificate", "client_certificate_data")
        self._at_most_one("client_key", "client_key_data")
        self._at_most_one("auth_provider", "exec")
        self._at_most_one("token" if self.token else "token_file", "username")
        if self.has_certificate != bool(self.client_key or self.client_key_data):
            raise ValueError("client-certificate and client-key need each other")
        if self.password and not self.username:
            raise ValueError("password needs a username")
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
        return self

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


class _Context(_Fields):
    cluster: str
    user: str = ""
    namespace: str = "default"
    extensions: tuple[Extension, ...] = ()


class _Config(_Fields):
    api_version: Literal["v1"] = Field("v1", alias="apiVersion")
    kind: Literal["Config"] = "Config"
    current_context: str = ""
    # Only the entries in use are checked, so that an odd one stops nothing else.
    contexts: tuple[Json, ...] = ()
    clusters: tuple[Json, ...] = ()
    users: tuple[Json, ...] = ()
    preferences: Any = None  # of kubectl's output
    extensions: tuple[Extension, ...] = ()


@dataclass(frozen=True)
class Context:
    """A context with the cluster and the user that it names."""

    name: str
    namespace: str
    cluster: Cluster
    user: User
    user_name: str
    user_file: Path


F = TypeVar("F", bound=_Fields)


def content(file: Path | None, data: bytes | None) -> bytes | None:
    return data or (file.read_bytes() if file else None)


def read_document(file: Path) -> Any:
    try:
        return next((document.value for document in load_documents(file.read_bytes(), str(file))), {})
    except ManifestError as error:
        # The parser's own words may quote the file, which holds keys.
        where = error.problems[0].where
        raise UsageError(f"cannot read the cluster's credentials: {where} is not valid YAML") from None


def load_context(files: list[Path], name: str | None) -> Context:
    """The first file that sets the current context, or that has an entry of some name, wins."""
    configs = {file: _checked(_Config, read_document(file), file, "the kubeconfig") for file in files}
    shown = os.pathsep.join(map(str, files))
    name = name or next((each.current_context for each in configs.values() if each.current_context), "")
    known = [str(entry.get("name")) for config in configs.values() for entry in config.contexts]
    if name not in known:
        problem = f"has no context {name!r}" if name else "chooses no context"
        choices = ", ".join(dict.fromkeys(known)) or "(none)"
        raise UsageError(f"{shown} {problem}. Pass --context with one of: {choices}")

    def find(model: type[F], kind: str, wanted: str) -> tuple[F, Path]:
        for file, config in configs.items():
            entries = [entry for entry in getattr(config, f"{kind}s") if str(entry.get("name")) == wanted]
            if len(entries) > 1:
                raise UsageError(f"{file}: {kind} {wanted!r} is there twice. Remove one")
            if entries:
                if beside := sorted(entries[0].keys() - {"name", kind}):
                    problem = f"{_field_name(beside[0])} stands beside `{kind}`. Indent it, or remove it"
                    raise UsageError(f"{file}: {kind} {wanted!r}: {problem}")
                return _checked(model, entries[0].get(kind) or {}, file, f"{kind} {wanted!r}"), file
        raise UsageError(f"{shown}: context {name!r} names the {kind} {wanted!r}, which is not there. Add it")

    context, file = find(_Context, "context", name)
    cluster, _ = find(Cluster, "cluster", context.cluster)
    user, file = find(User, "user", context.user) if context.user else (User.model_validate({}), file)
    return Context(name, context.namespace, cluster, user, context.user, file)


def _checked(model: type[F], fields: Any, file: Path, what: str) -> F:
    try:
        return model.model_validate(fields, context=file)
    except ValidationError as error:
        problems = []
        for each in error.errors():
            cause = each["msg"].removeprefix("Value error, ")
            if each["type"] == "extra_forbidden":
                cause = "gitsync does not know this field, and will not act without it"
            problems.append(": ".join(filter(None, (".".join(map(_field_name, each["loc"])), cause))))
        raise UsageError(f"{file}: {what}: {'; '.join(problems)}. Correct it or remove it") from None


def _field_name(key: str | int) -> str:
    return str(key).partition(":")[0]  # `{token:abc}`, with no space, is one key.
