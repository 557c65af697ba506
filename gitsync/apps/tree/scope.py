"""What the translation of one declaration may see. It notes each answer, so that its result can be kept."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from gitsync.apps.declared.draft import Draft, Name, Secret
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.tree.clusters import IN_CLUSTER
from gitsync.apps.tree.contents import Declaration
from gitsync.apps.tree.home import Home
from gitsync.apps.tree.surroundings import ClusterReads, Surroundings
from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.base import SecretRef
from gitsync.config.limits import Limits
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, Manifest, labels
from gitsync.render.cluster import Lookup
from gitsync.render.from_cluster import data_of
from gitsync.source import blobs, urls
from gitsync.tools.locations import cache_dir

_LOGIN = "argocd.argoproj.io/secret-type"


class Index(Protocol):
    def declared(self, name: Name, above: tuple[Limits, ...]) -> Declaration | None:
        """Only from an app that may do all that these limits allow, so that no tenant feeds another."""

    def rendered(self, name: Name, holder: str, above: tuple[Limits, ...]) -> Manifest | None:
        """A ConfigMap or Secret of that app, or of an ancestor that may do no more."""


@dataclass(frozen=True)
class Place:
    """Where in its tree a declaration stands."""

    root: App
    home: Home
    parent: App
    above: tuple[Limits, ...]  # what holds for the apps that it declares
    default_account: str = ""  # Flux's, for a resource that names none


@dataclass(frozen=True)
class _Held:
    label: str
    data: Mapping[str, bytes]

    @property
    def keys(self) -> list[str]:
        return sorted(self.data)

    def text(self, key: str) -> str | None:
        return self.data[key].decode(errors="replace").strip() if key in self.data else None

    def ref(self, *keys: str) -> Json:
        value = "\n".join(self.text(key) or "" for key in keys)
        return SecretRef.holding(f"the key {', '.join(keys)} of {self.label}", value).model_dump(
            exclude_none=True
        )

    def file(self, key: str) -> str:
        content = self.data.get(key, b"")
        blobs.store(path := cache_dir() / "public" / hashlib.sha256(content).hexdigest(), content)
        return str(path)


@dataclass
class TreeScope:
    place: Place
    index: Index
    reads: ClusterReads | None
    surroundings: Surroundings
    # Each question, and the answer that it got.
    answers: list[tuple[Callable[[], Any], Any]] = field(default_factory=list)
    found: dict[Resource, Declaration] = field(default_factory=dict)
    has_missed: bool = False  # something that it can do without

    def still_holds(self) -> bool:
        return all(
            (now := question()) is answer or _is_same(now, answer) for question, answer in self.answers
        )

    def find(self, name: Name) -> Resource | None:
        if (declaration := self._ask(self.index.declared, name, self.place.above)) is None:
            self.has_missed = True
            return None
        resource: Resource = (
            next((each for each, of in self.found.items() if of is declaration), None)
            or declaration.resource()
        )
        self.found[resource] = declaration
        return resource

    def is_root(self, url: str | None, ref: str | None) -> bool:
        """A tenant on another host has no share in the root's credentials."""
        root, home, parent = self.place.root, self.place.home, self.place.parent
        if self.place.above and urls.host_of(parent.repo) != urls.host_of(root.repo):
            return False
        is_home = url is None or home.has_repository(url) or (ref is None and not home.urls)
        return is_home and (ref is None or home.has_ref(ref))

    def secret(self, draft: Draft, reference: Part, setting: str) -> Secret | None:
        name = Name("Secret", reference.resource.id.namespace, reference.take("name", ""))
        if not name.name:
            draft.doubt(reference, "", "it names no Secret")
        elif not self.surroundings.is_trusted:
            draft.doubt(
                reference, "", f"whoever wrote this ref could read {name}. If you trust it, add --trust-ref"
            )
        elif manifest := self._ask(self.index.rendered, name, self.place.parent.name, self.place.above):
            return _Held(f"{name} in app {self.place.parent.name}", _data_in(manifest))
        elif self.reads is None:
            reference.explain("", f"{name} is in the cluster, and is not read")
            draft.lacks.add(setting)
        elif body := self._read(draft, reference, Lookup("v1", *name)):
            return _Held(f"{name} ({body['metadata']['uid']})", data_of(body))
        return None

    def rendered(self, name: Name) -> Json:
        if (
            manifest := self._ask(self.index.rendered, name, self.place.parent.name, self.place.above)
        ) is None:
            return {}
        data = {key: base64.b64encode(value).decode() for key, value in _data_in(manifest).items()}
        return {"rendered": data} | ({"kind": "Secret"} if manifest.sensitive else {})

    def project(self, draft: Draft, name: str) -> Resource | None:
        spec, namespace = draft.resource.spec, draft.resource.id.namespace
        if (found := self.find(Name("AppProject", "", name))) or name == "default":
            return found
        if self.reads is None:
            spec.explain("project", f"nothing declares {name}, so its limits are read from the cluster")
            return None
        body = self._read(
            draft, spec.at("project"), Lookup("argoproj.io/v1alpha1", "AppProject", namespace, name)
        )
        spec.explain("project", f"{name} is only in the cluster. Commit it before you remove Argo CD")
        return Resource(body, namespace) if body else None

    def logins(self, draft: Draft) -> list[Secret]:
        """Only for whoever could have written them. Without the right to list Secrets there are none."""
        if self.reads is None or self.place.above or not self.surroundings.is_trusted:
            return []
        listed = self._ask(
            self.reads.get, self.place.root, Lookup("v1", "Secret", draft.resource.id.namespace, "")
        )
        return [
            _Held(f"Secret {each['metadata']['name']} ({each['metadata']['uid']})", data_of(each))
            for each in (listed["items"] if isinstance(listed, dict) else ())
            if labels(each).get(_LOGIN) in ("repository", "repo-creds")
        ]

    def configured_clusters(self) -> list[Cluster]:
        known = (each for each in self._ask(self.surroundings.clusters) if each.labels is not None)
        return [Cluster(name=each.name, labels=each.labels, **dict(each.ref or ())) for each in known]

    def cluster(self, draft: Draft, destination: Part, wanted: str) -> list[str]:
        wanted, place = wanted or IN_CLUSTER[0], self.place
        for each in self._ask(self.surroundings.clusters):
            if wanted in (names := [each.name, each.server, *(() if each.ref else IN_CLUSTER)]):
                ref = each.ref or place.root.cluster
                if ref != place.parent.cluster and (place.above or place.root.cluster):
                    draft.doubt(destination, "", "it is another cluster than its parent's, which has limits")
                draft.fields["cluster"] = ref and ref.model_dump()
                return names
        draft.doubt(
            destination, "", f"gitsync knows no cluster {urls.display(wanted)}. List it under `clusters`"
        )
        return [wanted]

    def kubeconfig(self, draft: Draft, part: Part) -> None:
        draft.doubt(
            part, "", "an app that is declared in Git cannot bring a kubeconfig. Give that cluster a root"
        )

    def _read(self, draft: Draft, part: Part, lookup: Lookup) -> Json | None:
        assert self.reads
        name = Name(lookup.kind, lookup.namespace, lookup.name)
        answer: Json | GitsyncError | None = self._ask(self.reads.get, self.place.parent, lookup)
        if isinstance(answer, dict):
            return answer
        draft.doubt(
            part,
            "",
            str(answer or f"{name} does not exist"),
            missing=None if answer and name.kind == "Secret" else name,
        )
        return None

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        self.answers.append((partial(question, *arguments), answer := question(*arguments)))
        return answer


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, Manifest) and isinstance(other, Manifest):
        return (one.body, one.sensitive) == (other.body, other.sensitive)
    return isinstance(one, Sequence) and one == other


def _data_in(manifest: Manifest) -> dict[str, bytes]:
    texts = manifest.body.get("stringData") or {}
    return data_of(manifest.body) | {key: str(value or "").encode() for key, value in texts.items()}
