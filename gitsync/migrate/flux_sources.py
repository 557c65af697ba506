"""Flux's GitRepository, HelmRepository and OCIRepository."""

from pathlib import PurePosixPath

from gitsync.migrate.charts import checked_range
from gitsync.migrate.outcome import Draft, Outcome, secret_file
from gitsync.migrate.resource import Part, Resource
from gitsync.migrate.withholding import take_url
from gitsync.model.objects import Json
from gitsync.model.versions import is_exact

_HARMLESS = (
    *("timeout", "interval", "sparseCheckout[*]", "gitImplementation"),
    *("accessFrom.namespaceSelectors[*].matchLabels.*", "layerSelector.operation"),
)
_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


def referred(outcome: Outcome, reference: Part, kind: str = "") -> Resource | None:
    reference.take("apiVersion", "")
    namespace = reference.take("namespace", reference.resource.id.namespace)
    return outcome.find(reference.take("kind", kind), namespace, reference.take("name", ""))


def take_git(draft: Draft, source: Resource, path: str) -> None:
    spec = source.spec
    url = take_url(draft, spec, "url")
    draft.set(repo=url, ref=_ref(draft, spec.at("ref")), path=path, interval=spec.take("interval", ""))
    draft.set(submodules=spec.take("recurseSubmodules", False) or None)
    spec.take_if("provider", "generic")
    if spec.at("secretRef") and url.startswith("ssh://"):
        key, hosts = (secret_file(spec, "secretRef", key) for key in ("identity", "known_hosts"))
        draft.set(auth={"sshKey": {"file": key}, "knownHosts": hosts})
    elif spec.at("secretRef"):
        draft.set(auth={"token": {"file": secret_file(spec, "secretRef", "password")}})
        spec.explain("secretRef", "set auth.username too, if the host checks the user's name")
    if spec.at("verify") and spec.take_if("verify.mode", None, "head", "HEAD"):
        draft.set(signedBy={"gpgKeyFiles": [secret_file(spec, "verify.secretRef", "keys.asc")]})
    draft.fields["flux"] = spec.take_keys("ignore")
    _check_sparse_checkout(draft, spec, path)
    _finish(draft, source)


def take_artifact(draft: Draft, source: Resource, path: str) -> None:
    spec = source.spec
    draft.set(repo=take_url(draft, spec, "url"), path=path, interval=spec.take("interval", ""))
    digest, wanted, pattern, tag = (
        spec.take(f"ref.{key}", "") for key in ("digest", "semver", "semverFilter", "tag")
    )
    if wanted and not digest:
        draft.set(semver=checked_range(draft, spec, "ref.semver", wanted), tagFilter=pattern)
    else:
        draft.set(ref=digest or tag)
    draft.set(plainHttp=spec.take("insecure", False) or None)
    spec.take_if("provider", "generic")
    if spec.at("secretRef"):
        draft.set(auth=_docker_config(spec))
    if spec.at("verify.secretRef") and spec.take_if("verify.provider", None, "cosign"):
        draft.set(signedBy={"cosignKeys": [secret_file(spec, "verify.secretRef", "cosign.pub")]})
    draft.fields["flux"] = spec.take_keys("ignore")
    _finish(draft, source)


def _docker_config(spec: Part) -> Json:
    return {"dockerConfig": {"file": secret_file(spec, "secretRef", ".dockerconfigjson")}}


def _ref(draft: Draft, ref: Part) -> str:
    # In Flux the first of these that is set wins.
    given = [(key, ref.take(key, "")) for key in ("commit", "name", "semver", "tag", "branch")]
    key, value = next(((key, value) for key, value in given if value), ("branch", "master"))
    if key == "semver":
        draft.set(semver=checked_range(draft, ref, key, value))
        return ""
    return value


def _check_sparse_checkout(draft: Draft, spec: Part, path: str) -> None:
    folders = [PurePosixPath("/", str(each.peek(""))) for each in spec.each("sparseCheckout")]
    if folders and not any(PurePosixPath("/", path).is_relative_to(folder) for folder in folders):
        draft.doubt(spec, "sparseCheckout", "it hides a part of the app's path; say so under flux.ignore")


def take_chart_repository(draft: Draft, source: Resource) -> Json:
    """The settings under `helm` that say where the chart is."""
    spec = source.spec
    helm: Json = {"repo": take_url(draft, spec, "url")}
    spec.take_if("type", "default", "oci")
    spec.take_if("provider", "generic")
    spec.take_if("passCredentials", False)
    helm["plainHttp"] = spec.take("insecure", False)
    if source.id.kind == "OCIRepository":
        spec.take_if("layerSelector.mediaType", _CHART_LAYER)
        helm["repo"], _, helm["chart"] = helm["repo"].rpartition("/")
        wanted, tag = spec.take("ref.semver", ""), spec.take("ref.tag", "latest").replace("_", "+")
        helm |= {"version": wanted or tag, "tagFilter": spec.take("ref.semverFilter", "")}
        if not (wanted or is_exact(tag)):
            draft.doubt(spec, "ref", "its tag is no version such as 1.2.3; give helm.version one, or a range")
            helm["version"] = "0.0.0"
    if spec.at("secretRef") and source.id.kind == "OCIRepository":
        draft.set(auth=_docker_config(spec))
    elif spec.at("secretRef"):
        helm["username"] = "CHANGE-ME"
        helm["password"] = {"file": secret_file(spec, "secretRef", "password")}
        draft.doubt(spec, "secretRef", "set helm.username to the user that it holds")
    _finish(draft, source)
    return helm


def _finish(draft: Draft, source: Resource) -> None:
    if source.spec.take("suspend", False):
        draft.doubt(source.spec, "suspend", "it is suspended")
    draft.sources.append(source)
    draft.doubt_unread(source, _HARMLESS)
