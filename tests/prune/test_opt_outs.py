from tests.prune.helpers import (
    config_maps,
    deleted,
    held,
    inventory,
    names,
    notices,
    pushed,
    set_metadata,
    with_metadata,
)
from tests.support.manifests import config_map

ARGO = "argocd.argoproj.io/sync-options"
OPT_OUTS = {
    "gitsync.dev/prune": "never",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "helm.sh/resource-policy": "keep",
    "kapp.k14s.io/delete-strategy": "orphan",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
}
# No label can hold Argo CD's value.
MARKS = [{place: {key: value}} for key, value in OPT_OUTS.items() for place in ("labels", "annotations")] + [
    {"annotations": {ARGO: "Prune=false"}},
    {"annotations": {ARGO: "ServerSideApply=true, Prune=false"}},
    {"annotations": {"gitsync.dev/prune": "false"}},
]


def test_every_opt_out_keeps_its_object_and_releases_it(project):
    project.configure(prune="always")
    from_git = [with_metadata(config_map(f"git-{n}"), **mark) for n, mark in enumerate(MARKS)]
    by_hand = {f"hand-{n}": mark for n, mark in enumerate(MARKS)}
    only_against_uninstall = config_map("goes", annotations={ARGO: "Delete=false"})
    objects = [config_map("stays"), only_against_uninstall, *from_git, *config_maps(*by_hand)]
    project.synced(*objects)
    for name, mark in by_hand.items():
        set_metadata(project, "ConfigMap", name, "kubectl-annotate", **mark)
    project.assert_settled()  # An opt-out is not drift.
    before, mark = names(project), project.cluster.mark()

    project.synced(config_map("stays"))
    assert deleted(project, mark) == ["configmaps/goes"]
    assert names(project) == before - {"goes"}
    assert inventory(project) == {"stays"}
    assert notices(project).count("is kept and no longer managed: it has") == 2 * len(MARKS)

    uid = project.uid("ConfigMap", "git-0")
    project.synced(*config_maps("stays", "git-0"))
    assert project.uid("ConfigMap", "git-0") == uid
    project.synced(config_map("stays"))
    assert "git-0" not in names(project)


def test_an_opt_out_added_in_the_middle_of_the_sync_is_in_time(project):
    def annotate(event):
        if type(event).__name__ == "SyncStarted":
            set_metadata(project, "ConfigMap", "b", annotations={"gitsync.dev/prune": "never"})

    project.synced(*config_maps("a", "b"))
    project.synced(config_map("a"), listener=annotate)
    assert (names(project), inventory(project)) == ({"a", "b"}, {"a"})


def test_argos_request_for_confirmation_holds_even_when_pruning_always(project):
    project.configure(prune="always")
    project.synced(config_map("a"), config_map("b", annotations={ARGO: "Prune=confirm"}))
    result = pushed(project, config_map("a"))
    assert (result.outcome, held(project)) == ("held", {"b"})
    assert "Prune=confirm" in result.message

    assert project.sync(approve_prune=True).outcome == "healthy"
    assert names(project) == {"a"}
