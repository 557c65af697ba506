"""Flux's sources: GitRepository, OCIRepository, HelmRepository, and what an ArtifactGenerator makes."""

import posixpath
from copy import copy as shallow_copy
from pathlib import PurePosixPath

from gitsync.apps.declared.draft import Draft, Name, Scope, Secret, has, without_empty
from gitsync.apps.declared.resource import Part, Resource
from gitsync.model.objects import Json
from gitsync.model.versions import is_exact

# What `flux bootstrap` makes for the repository itself.
OWN_SOURCE = Name("GitRepository", "flux-system", "flux-system")

_HARMLESS = (
    *("timeout", "interval", "sparseCheckout[*]", "gitImplementation"),
    *("accessFrom.namespaceSelectors[*].matchLabels.*", "layerSelector.operation"),
)
_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_CONTENT_LAYER = "application/vnd.cncf.flux.content.v1.tar+gzip"


def named_by(reference: Part, kind: str = "") -> Name:
    reference.take("apiVersion", "")
    namespace = reference.take("namespace", "") or reference.resource.id.namespace
    return Name(reference.take("kind", kind), namespace, reference.take("name", ""))


def referred(scope: Scope, draft: Draft, reference: Part, name: Name) -> Resource | None:
    if (found := scope.find(name)) is None:
        draft.doubt(reference, "", f"nothing declares {name}", missing=name)
    return found


def take_files(scope: Scope, draft: Draft, reference: Part, path: str) -> None:
    """From any source that gives a folder."""
    name = named_by(reference)
    draft.set(path=path)
    draft.fields.setdefault("flux", {})
    if name[::2] == OWN_SOURCE[::2] and scope.is_root(None, "") and scope.find(name) is None:
        draft.is_from_root = True
    elif name.kind not in ("GitRepository", "OCIRepository", "ExternalArtifact"):
        draft.doubt(reference, "", "its source is no GitRepository or OCIRepository, nor made from one")
    elif source := referred(scope, draft, reference, name):
        if name.kind == "ExternalArtifact":
            _take_generated(scope, draft, source, name.name, path)
        else:
            (_take_git if name.kind == "GitRepository" else _take_artifact)(scope, draft, source.spec)
            draft.update("flux", ignore=source.spec.take("ignore", ""))
            _check_sparse_checkout(draft, source.spec, path)
            _check_includes(draft, source.spec, path)
            _finish(draft, source)


def _take_generated(scope: Scope, draft: Draft, generator: Resource, name: str, path: str) -> None:
    spec, copies, aliases = generator.spec, [], set()
    for artifact in spec.each("artifacts"):
        if artifact.take("name", "") != name:
            artifact.take_mapping("")
        artifact.take_keys("originRevision", "revision")
        for copy in artifact.each("copy") if artifact.peek("name") == name else ():
            alias, _, source = copy.take("from", "").partition("/")
            target, exclude = (
                copy.take("to", "").removeprefix("@artifact").lstrip("/"),
                copy.take_texts("exclude"),
            )
            copy.take_if("strategy", "Overwrite")
            merge = copy.take_if("strategy", "Merge") or None
            copies.append(
                {"source": source, "to": target} | without_empty({"exclude": exclude, "merge": merge})
            )
            aliases.add(alias.removeprefix("@"))
    sources = {each.take("alias", ""): each for each in spec.each("sources")}
    used = {named_by(each): each for alias, each in sources.items() if named_by(each) and alias in aliases}
    if len(used) != 1 or not aliases <= sources.keys() or next(iter(used)).kind == "ExternalArtifact":
        draft.doubt(spec, "sources", f"the artifact {name} must be made from exactly one repository")
    else:
        take_files(scope, draft, used.popitem()[1], "")
    draft.set(path=path)
    draft.update("flux", artifact=copies)
    _finish(draft, generator)


def _take_git(scope: Scope, draft: Draft, spec: Part) -> None:
    url, ref = spec.take("url", ""), _ref(draft, spec.at("ref"))
    is_own_source = Name.of(spec.resource) == OWN_SOURCE
    draft.is_from_root = scope.is_root(url, None if is_own_source else draft.fields.get("semver") or ref)
    draft.fields["repo"] = url
    draft.set(
        ref=ref or (None if draft.fields.get("semver") else "master"), interval=spec.take("interval", "")
    )
    draft.set(submodules=spec.take_flag("recurseSubmodules"))
    spec.take_if("provider", "generic", "github")
    if draft.is_from_root:
        spec.take("secretRef.name", "")
    elif spec.at("secretRef") and (secret := scope.secret(draft, spec.at("secretRef"), "auth")):
        draft.set(auth=_git_login(draft, spec, secret, is_ssh=url.startswith("ssh://")))
    is_verified = spec.at("verify") and spec.take_if("verify.mode", None, "head", "HEAD")
    if is_verified and (keys := scope.secret(draft, spec.at("verify.secretRef"), "signedBy")):
        draft.set(signedBy={"gpgKeyFiles": [keys.file(each) for each in keys.keys or ["keys.asc"]]})


def _git_login(draft: Draft, spec: Part, secret: Secret, is_ssh: bool) -> Json:
    for key in ("bearerToken", "tls.crt", *(["password"] if is_ssh else ())):
        if has(secret, key):
            draft.doubt(spec, "secretRef", f"gitsync cannot log in with that Secret's {key}")
    if is_ssh:
        return {"sshKey": secret.ref("identity"), "knownHosts": secret.file("known_hosts")}
    auth: Json = {"caFile": _authority(secret)}
    if has(secret, "githubAppID", assumed=spec.peek("provider") == "github"):
        app = {"appId": secret.text("githubAppID"), "installationId": secret.text("githubAppInstallationID")}
        auth["githubApp"] = app | {"privateKey": secret.ref("githubAppPrivateKey")}
        auth["githubApp"] |= without_empty({"apiUrl": secret.text("githubAppBaseURL")})
    elif has(secret, "password", assumed=True):
        auth |= {"token": secret.ref("password"), "username": secret.text("username")}
        if secret.keys is None:
            spec.explain("secretRef", "set auth.username too, if the host checks the user's name")
    return without_empty(auth)


def _authority(secret: Secret, assumed: bool = False) -> str | None:
    return next((secret.file(key) for key in ("ca.crt", "caFile") if has(secret, key, assumed=assumed)), None)


def _take_artifact(scope: Scope, draft: Draft, spec: Part) -> None:
    draft.fields["repo"] = spec.take("url", "")
    draft.set(interval=spec.take("interval", ""), plainHttp=spec.take_flag("insecure"))
    digest, wanted, pattern, tag = (
        spec.take(f"ref.{key}", "") for key in ("digest", "semver", "semverFilter", "tag")
    )
    if wanted and not digest:
        draft.set(semver=draft.checked_range(spec, "ref.semver", wanted), tagFilter=pattern)
    else:
        draft.set(ref=digest or tag)
    spec.take_if("provider", "generic")
    spec.take_if("layerSelector.mediaType", _CONTENT_LAYER)
    draft.is_from_root = scope.is_root(draft.fields["repo"], digest or wanted or tag or "latest")
    draft.set(auth=registry_login(scope, draft, spec))
    draft.set(signedBy=signers_in(scope, draft, spec.at("verify")))


def signers_in(scope: Scope, draft: Draft, verify: Part, namespace: str = "") -> Json | None:
    """`namespace` is that of its Secrets, if they are not beside the resource."""
    if verify.peek("") is None:
        return None
    if not verify.take_if("provider", None, "cosign"):
        draft.doubt(verify, "", "gitsync checks only signatures made with cosign")
        return None
    identities = [
        {key: each.take(key, "") or ".*" for key in ("issuer", "subject")}
        for each in verify.each("matchOIDCIdentity")
    ]
    if verify.at("secretRef"):  # With keys, Flux looks at no identity.
        if not (keys := _keys_in(scope, draft, verify.at("secretRef"), namespace)):
            return None
        files = [keys.file(each) for each in keys.keys or ["cosign.pub"] if each.endswith(".pub")]
        return {"cosignKeys": files}
    if not identities:
        verify.explain("", "with no matchOIDCIdentity, anyone's keyless signature counts, as in Flux")
    signers: Json = {"keyless": identities or [{"issuer": ".*", "subject": ".*"}]}
    if reference := verify.at("trustedRootSecretRef"):
        if not (root := _keys_in(scope, draft, reference, namespace)):
            return None
        signers["trustedRoot"] = root.file("trusted_root.json")
    return signers


def _keys_in(scope: Scope, draft: Draft, reference: Part, namespace: str) -> Secret | None:
    resource, earlier = reference.resource, len(draft.doubts)
    moved = shallow_copy(resource)  # It shares what has been read, and the notes.
    moved.id = resource.id._replace(namespace=namespace or resource.id.namespace)
    secret = scope.secret(draft, Part(moved, reference.path), "signedBy")
    draft.doubts[earlier:] = [each._replace(resource=resource) for each in draft.doubts[earlier:]]
    return secret


def registry_login(scope: Scope, draft: Draft, spec: Part, is_docker: bool = True) -> Json:
    """In the words that `auth` and `helm` share."""
    login: Json = {}
    if spec.at("certSecretRef") and (secret := scope.secret(draft, spec.at("certSecretRef"), "auth")):
        login["caFile"] = _authority(secret, assumed=True)
        if has(secret, "tls.crt"):
            draft.doubt(spec, "certSecretRef", "gitsync cannot log in with a client certificate")
    if spec.at("secretRef") and (secret := scope.secret(draft, spec.at("secretRef"), "auth")):
        if has(secret, ".dockerconfigjson", assumed=is_docker):
            login["dockerConfig"] = secret.ref(".dockerconfigjson")
        elif has(secret, "password", assumed=True):
            login |= {"username": secret.text("username") or "CHANGE-ME", "password": secret.ref("password")}
            if not secret.text("username"):
                draft.doubt(spec, "secretRef", "set helm.username to the user that it holds")
        login.setdefault("caFile", _authority(secret))
    return without_empty(login)


def _ref(draft: Draft, ref: Part) -> str:
    # In Flux the first of these that is set wins.
    given = [(key, ref.take(key, "")) for key in ("commit", "name", "semver", "tag", "branch")]
    key, value = next(((key, value) for key, value in given if value), ("", ""))
    if key == "semver":
        draft.set(semver=draft.checked_range(ref, key, value))
        return ""
    return value


def _check_sparse_checkout(draft: Draft, spec: Part, path: str) -> None:
    folders = [PurePosixPath("/", str(each.peek(""))) for each in spec.each("sparseCheckout")]
    if folders and not any(PurePosixPath("/", path).is_relative_to(folder) for folder in folders):
        draft.doubt(spec, "sparseCheckout", "it hides a part of the app's path; say so under flux.ignore")


def _check_includes(draft: Draft, spec: Part, path: str) -> None:
    """They are not fetched. An app that names a file in one fails to render, unless it may miss files."""
    own, user = PurePosixPath(posixpath.normpath(f"/{path.lstrip('/')}")), draft.resource.spec
    may_miss = user.peek("ignoreMissingComponents") or draft.fields.get("helm", {}).get(
        "ignoreMissingValuesFiles"
    )
    for each in spec.each("include"):
        given = each.take_keys("repository.name", "fromPath", "toPath")
        target = given.get("toPath") or given.get("repository.name", "")
        folder = PurePosixPath(posixpath.normpath(f"/{target.lstrip('/')}"))
        cause = f"gitsync does not copy another repository into {target}"
        if may_miss or own.is_relative_to(folder) or folder.is_relative_to(own):
            draft.doubt(each, "", f"{cause}. Use a remote base or a submodule")
        else:
            each.explain("", f"{cause}, so the app cannot use files there")


def take_chart_repository(scope: Scope, draft: Draft, source: Resource) -> None:
    """A HelmRepository, or an OCIRepository that holds one chart."""
    spec, is_chart = source.spec, source.id.kind == "OCIRepository"
    url = spec.take("url", "")
    spec.take_if("type", "default", "oci")
    spec.take_if("provider", "generic")
    if spec.take("passCredentials", False) and spec.at("secretRef"):
        spec.explain("passCredentials", "the password goes only to the repository's own host")
    draft.set(interval=spec.take("interval", ""))
    draft.update("helm", repo=url, plainHttp=spec.take_flag("insecure"))
    draft.update("helm", **registry_login(scope, draft, spec, is_docker=is_chart))
    if is_chart:
        spec.take_if("layerSelector.mediaType", _CHART_LAYER)
        repository, _, chart = url.rstrip("/").rpartition("/")
        draft.update("helm", repo=repository, chart=chart, **_chart_ref(draft, spec.at("ref")))
        draft.update("helm", signedBy=signers_in(scope, draft, spec.at("verify")))
    _finish(draft, source)


def _chart_ref(draft: Draft, ref: Part) -> Json:
    digest, wanted, pattern, tag = (ref.take(key, "") for key in ("digest", "semver", "semverFilter", "tag"))
    version = tag.replace("_", "+")
    if digest:
        return {"digest": digest, "version": version if is_exact(version) else None}
    if wanted:
        return {"version": draft.checked_range(ref, "semver", wanted), "tagFilter": pattern}
    return {"version": version} if is_exact(version) else {"tag": tag or "latest"}


def _finish(draft: Draft, source: Resource) -> None:
    draft.set(suspend=source.spec.take_flag("suspend"))
    draft.sources.append(source)
    draft.doubt_unread(source, _HARMLESS)
