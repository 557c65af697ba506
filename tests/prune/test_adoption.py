"""Objects that another tool claims."""

from tests.prune.helpers import config_maps, inventory, names, pushed, with_metadata
from tests.support.manifests import config_map, deployment
from tests.support.project import Project

# By the object's name: its field manager, whether that applies on the server, its claim, and its owner.
CLAIMS = {
    "flux": (
        "kustomize-controller",
        True,
        {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}},
        "Flux Kustomization shop",
    ),
    "argo": (
        "argocd-controller",
        False,
        {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/argo"}},
        "Argo CD application shop",
    ),
    "old-argo": (
        "argocd-controller",
        True,
        {"labels": {"app.kubernetes.io/instance": "old"}},
        "Argo CD application old",
    ),
    "helm": ("helm", False, {"annotations": {"meta.helm.sh/release-name": "shop"}}, "Helm release shop"),
}


def make(project, body, manager, applies=False):
    body = with_metadata(body, namespace=project.namespace)
    if applies:
        return project.cluster.apply(body, manager)
    path = project.cluster.path(body["kind"], None, project.namespace)
    return project.cluster.request("POST", path, json=body, params={"fieldManager": manager}).json()


def test_a_claimed_object_is_refused_until_adopted_and_then_is_wholly_ours(project):
    made = {
        name: make(
            project, with_metadata(deployment(name, paused=False, revisionHistoryLimit=3), **claim), *how
        )
        for name, (*how, claim, _) in CLAIMS.items()
    }
    mark = project.cluster.mark()
    result = pushed(project, *(deployment(name, revisionHistoryLimit=3) for name in CLAIMS))
    assert all(f"{name}: belongs to {claim[-1]}" in result.message for name, claim in CLAIMS.items()), (
        result.message
    )
    assert project.cluster.writes_since(mark) == []

    assert project.sync(adopt=True).outcome == "healthy"
    project.synced(*map(deployment, CLAIMS))
    for name, before in made.items():
        after = project.get("Deployment", name)
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert (after["spec"]["template"], after["spec"]["revisionHistoryLimit"]) == (
            before["spec"]["template"],
            10,
        )
    project.assert_settled()

    project.configure(prune="always")
    project.synced(config_map("a"))
    assert names(project, "Deployment") == set()


def test_a_copied_claim_claims_nothing(project):
    copied = {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"}
    make(project, config_map("copy", annotations=copied), "kubectl-create")
    saved_from_the_cluster = config_map("saved", annotations={"meta.helm.sh/release-name": "shop"})
    project.synced(*config_maps("a", "copy"), saved_from_the_cluster)
    project.synced(config_map("a"))
    assert names(project) == {"a"}


def test_two_installations_that_both_adopt_neither_fight_nor_prune_each_others(project, tmp_path):
    second = Project(project.cluster, project.cluster.new_namespace(), project.repo, tmp_path / "second")
    project.configure(adopt=True)
    second.configure(namespace=project.namespace)
    project.synced(*config_maps("a", "b"))
    assert f"gitsync whose state is in namespace {project.namespace}" in second.sync().message

    second.configure(namespace=project.namespace, adopt=True)
    assert second.sync().outcome == "healthy"
    mark = project.cluster.mark()
    project.sync(wait=False)
    assert f"state is in namespace {second.namespace}" in project.record().status.message
    project.synced(config_map("c"))
    assert [each.name for each in project.cluster.writes_since(mark)] == ["c"]
    assert inventory(project) == {"c"}
