"""What a translation can know in an import: the other resources, but no Secret and no repository."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitsync.apps.declared.draft import Draft, Name, Secret, names_of
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.tree.clusters import IN_CLUSTER
from gitsync.config.names import SECRETS_DIR
from gitsync.model.objects import Json
from gitsync.source.urls import display


@dataclass(frozen=True)
class _ToCopy:
    """Says where gitsync will look for each key."""

    reference: Part
    keys = None

    def text(self, key: str) -> None:
        return None

    def ref(self, *keys: str) -> Json:
        return {"file": self.file(keys[0])}

    def file(self, key: str) -> str:
        namespace, name = self.reference.resource.id.namespace, self.reference.take("name", "")
        file = f"{namespace}.{name}.{key}"
        self.reference.explain(
            "", f"copy {key} from Secret {namespace}/{name} to {file} in Secret gitsync-secrets"
        )
        return f"{SECRETS_DIR}/{file}"


class Inputs:
    def __init__(self, resources: Sequence[Resource]) -> None:
        self._resources = {name: each for each in resources for name in names_of(each)}

    def find(self, name: Name) -> Resource | None:
        return self._resources.get(name)

    def is_root(self, url: str | None, ref: str | None) -> bool:
        return False

    def secret(self, draft: Draft, reference: Part, setting: str) -> Secret:
        return _ToCopy(reference)

    def rendered(self, name: Name) -> Json:
        return {}

    def project(self, draft: Draft, name: str) -> Resource | None:
        projects = (
            each for key, each in self._resources.items() if (key.kind, key.name) == ("AppProject", name)
        )
        if (found := next(projects, None)) is None and name != "default":
            draft.doubt(
                draft.resource.spec,
                "project",
                "it is not in the input, so its limits and windows are unknown",
            )
        return found

    def logins(self, draft: Draft) -> list[Secret]:
        return []

    def cluster(self, draft: Draft, destination: Part, wanted: str) -> list[str]:
        if wanted in ("", *IN_CLUSTER):
            return list(IN_CLUSTER)
        draft.set(cluster={"context": display(wanted)})
        draft.doubt(destination, "", "it is another cluster; give its kubeconfig and context under `cluster`")
        return [wanted]

    def kubeconfig(self, draft: Draft, part: Part) -> None:
        if part.at("secretRef"):
            draft.set(
                cluster={
                    "kubeconfig": _ToCopy(part.at("secretRef")).file(part.take("secretRef.key", "value"))
                }
            )


def address_to_copy(spec: Part) -> Json:
    file = f"{spec.resource.id.namespace}.{spec.resource.id.name}.address"
    spec.explain("address", f"it is a secret; put it under {file} in Secret gitsync-secrets")
    return {"file": f"{SECRETS_DIR}/{file}"}
