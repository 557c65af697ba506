"""A prune is judged by what would really go, and by whose it is."""

import pytest

from gitsync.engine.prune.dependents import collected_by
from gitsync.engine.prune.holds import with_successors
from gitsync.model.objects import ObjectId
from tests.apply.test_trust import ALL, grant
from tests.prune.helpers import config_maps, deleted, group_of, held, names, numbered, pushed, with_metadata
from tests.prune.test_adoption import make
from tests.support.manifests import claim, config_map, deployment, job, secret, widget, widget_definition
from tests.support.waiting import eventually

A, B = (ObjectId("example.com", "Database", "shop", name) for name in "ab")


@pytest.mark.parametrize(
    ("owners", "causes"),
    [
        ({"claim": ("a",)}, {A}),
        ({"claim": ("set",), "set": ("a",)}, {A}),
        ({"claim": ("a", "b")}, {A, B}),
        ({"claim": ("a", "stays")}, set()),
        ({"claim": ("set",), "set": ("claim",)}, set()),
        ({}, set()),
    ],
)
def test_an_object_is_collected_once_all_its_owners_are(owners, causes):
    assert collected_by("claim", owners, {"a": A, "b": B}) == causes


@pytest.mark.parametrize(
    ("kind", "old", "new", "is_replaced"),
    [
        ("ConfigMap", "web-7bt2hk5m9c", "web-g8f5d2c4kk", True),
        ("Secret", "tls-3fa9c1d0", "tls-77b0e2aa", True),
        ("ConfigMap", "web-7bt2hk5m9c", "api-g8f5d2c4kk", False),
        ("ConfigMap", "web-production", "web-deployment", False),
        ("Service", "web-7bt2hk5m9c", "web-g8f5d2c4kk", False),
    ],
)
def test_a_generated_object_is_replaced_by_one_with_another_hash(kind, old, new, is_replaced):
    dropped, added = ([ObjectId("", kind, "shop", name)] for name in (old, new))
    assert bool(with_successors(dropped, added)) is is_replaced


def owned_by(project, body, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return project.cluster.create(
        with_metadata(body, namespace=project.namespace, ownerReferences=[reference])
    )


def database(project, *others):
    """A synced custom resource, and its kind."""
    group = group_of(project)
    project.cluster.create(widget_definition(group))
    project.cluster.path(f"Widget.{group}")
    project.synced(widget(group, "db"), *others)
    return project.get(f"Widget.{group}", "db")


def test_a_claim_that_would_be_collected_through_a_chain_of_owners_holds_the_prune(project):
    owner = database(project, *numbered(2))
    owned_by(project, claim("data"), owned_by(project, config_map("between"), owner))
    mark = project.cluster.mark()
    project.commit(*numbered(2))
    volume = f"PersistentVolumeClaim {project.namespace}/data"

    assert [each.note for each in project.diff().changes] == [f"also deletes {volume}"]
    result = project.sync()
    assert (result.outcome, deleted(project, mark)) == ("held", [])
    assert volume in result.message
    assert volume in project.command("uninstall", "app").out
    project.sync(approve_prune=True)
    assert deleted(project, mark) == ["widgets/db"]


def test_any_owner_of_a_claim_is_held_unless_another_owner_stays(project):
    project.synced(*config_maps("sole", "joint", "stays", "x", "y"))
    owned_by(project, claim("alone"), project.get("ConfigMap", "sole"))
    shared = owned_by(project, claim("shared"), project.get("ConfigMap", "joint"))
    second = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "stays",
        "uid": project.uid("ConfigMap", "stays"),
    }
    references = [*shared["metadata"]["ownerReferences"], second]
    project.cluster.patch(
        shared["kind"], "shared", project.namespace, {"metadata": {"ownerReferences": references}}
    )

    project.synced(*config_maps("sole", "stays", "x", "y"))
    assert pushed(project, *config_maps("stays", "x", "y")).outcome == "held"


def test_recreating_an_owner_of_a_claim_needs_the_annotation_on_it(project):
    project.configure(recreate=True)
    project.synced(config_map("owner") | {"immutable": True})
    owned_by(project, claim("data"), project.get("ConfigMap", "owner"))
    result = pushed(project, config_map("owner", {"key": "new"}) | {"immutable": True})
    assert (result.outcome, "also deletes PersistentVolumeClaim" in result.message) == ("failed", True)


def test_a_custom_resource_is_held_where_claims_may_not_be_listed(project):
    grant(project, "deployer", ("", "configmaps", ALL), (group_of(project), "widgets", ALL))
    project.configure(serviceAccount="deployer")
    database(project, *numbered(4))
    project.synced(widget(group_of(project), "db"), *numbered(3))
    result = pushed(project, *numbered(3))
    assert (result.outcome, "may not read persistentvolumeclaims" in result.message) == ("held", True)


def test_most_of_a_small_app_is_held_whether_it_is_dropped_or_its_path_is_edited(project):
    project.synced(*numbered(6))
    assert (pushed(project, *numbered(1)).outcome, len(held(project))) == ("held", 5)
    project.synced(*numbered(5))
    project.commit(*config_maps(*"abcde"), app="elsewhere")
    project.configure({"name": "app", "path": "elsewhere"})
    assert (project.sync(adopt=True).outcome, len(held(project))) == ("held", 5)


def test_generated_objects_with_successors_are_no_large_drop(project):
    def generated(suffix):
        return [*config_maps(f"a-{suffix}", f"b-{suffix}"), secret(f"c-{suffix}", {"a": "b"})]

    project.synced(*generated("7bt2hk5m9c"), config_map("plain"))
    project.synced(*generated("g8f5d2c4kk"), config_map("plain"))
    assert names(project) == {"a-g8f5d2c4kk", "b-g8f5d2c4kk", "plain"}


@pytest.mark.parametrize("applies", [False, True])
def test_what_another_tool_made_and_still_shares_is_held(project, applies):
    project.configure(prune="always")
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ci"}}
    make(project, with_metadata(account, annotations={"role": "arn"}), "Terraform", applies)
    make(project, config_map("by-hand"), "kubectl-create")
    project.synced(account, *config_maps("by-hand", "made", "stays"))
    project.cluster.patch("ConfigMap", "made", project.namespace, {"data": {"more": "1"}}, "controller")

    project.synced(account, config_map("stays"))
    result = pushed(project, config_map("stays"))
    assert (result.outcome, held(project), names(project)) == ("held", {"ci"}, {"stays"})
    assert "gitsync did not make ServiceAccount" in result.message
    assert "Terraform still owns fields" in result.message


def test_adopting_what_another_tool_made_lets_it_be_pruned(project):
    make(project, config_map("theirs", {"theirs": "1"}), "Terraform")
    project.synced(*config_maps("theirs", "stays"), adopt=True)
    project.synced(config_map("stays"))
    assert names(project) == {"stays"}


RECORD = "gitsync-app-app"


def restore(project, body, keeps_managers):
    """As a backup tool does: the same object under a new UID."""
    project.cluster.delete(body["kind"], body["metadata"]["name"], project.namespace)
    metadata = {key: body["metadata"][key] for key in ("name", "namespace", "labels")}
    make(project, body | {"metadata": metadata}, "velero")
    if keeps_managers:
        managers = {"metadata": {"managedFields": body["metadata"].get("managedFields")}}
        project.cluster.patch(body["kind"], metadata["name"], project.namespace, managers, "velero")


@pytest.mark.parametrize("keeps_managers", [False, True])
def test_what_git_dropped_is_held_in_a_cluster_restored_with_new_uids(project, keeps_managers):
    project.synced(*numbered(3), deployment("web", replicas=0))
    for kind, name in [("Deployment", "web"), *(("ConfigMap", each) for each in ("c0", "c1", "c2", RECORD))]:
        restore(project, project.get(kind, name), keeps_managers)
    project.commit(*numbered(3))

    assert [each.object.name for each in project.diff().changes if each.held] == ["web"]
    assert (project.sync().outcome, held(project)) == ("held", {"web"})
    assert project.sync(approve_prune=True).outcome == "healthy"
    assert names(project, "Deployment") == set()


@pytest.mark.parametrize("how", ["recreated", "edited", "under a daemon"])
def test_what_an_older_record_does_not_know_is_found_in_any_kind(project, how):
    project.synced(*numbered(2))
    older = project.get("ConfigMap", RECORD)
    project.synced(*numbered(2), deployment("web", replicas=0))
    project.commit(*numbered(2))
    if how == "recreated":
        restore(project, older, keeps_managers=False)
    else:
        project.cluster.patch(
            "ConfigMap", RECORD, project.namespace, {key: older[key] for key in ("data", "binaryData")}
        )

    if how == "under a daemon":
        with project.daemon():
            eventually(lambda: held(project) == {"web"})
    assert (project.sync().outcome, held(project)) == ("held", {"web"})
    mark = project.cluster.mark()
    project.sync()
    assert len(project.cluster.requests_since(mark)) < 30, "every kind is searched only once"


@pytest.mark.parametrize("as_hook", [False, True])
def test_a_claim_that_comes_after_the_prune_was_cleared_or_belongs_to_a_hook_is_safe(project, as_hook):
    owner = database(project, *numbered(2))
    if as_hook:
        hook = widget(group_of(project), "db", {"helm.sh/hook": "pre-install,pre-upgrade"})
        objects = (hook, *numbered(3))
    else:
        pushed(project, *numbered(2), deployment("new", "missing"), wait=False)
        objects = (*numbered(2), deployment("new"))
    owned_by(project, claim("data"), owner)
    mark = project.cluster.mark()
    result = pushed(project, *objects)
    assert deleted(project, mark) == []
    assert f"also deletes PersistentVolumeClaim {project.namespace}/data" in result.message


def test_a_cluster_wide_kind_in_the_same_prune_hides_no_claim_from_a_tenant(project):
    name = project.namespace
    grant(
        project,
        "deployer",
        ("", "configmaps persistentvolumeclaims", ALL),
        (group_of(project), "widgets", ALL),
    )
    project.cluster.kubectl("create", "clusterrole", name, "--verb=*", "--resource=priorityclasses")
    binding = (f"--clusterrole={name}", f"--serviceaccount={name}:deployer")
    project.cluster.kubectl("create", "clusterrolebinding", name, *binding)
    path = project.cluster.path("PriorityClass")
    as_deployer = {"Impersonate-User": f"system:serviceaccount:{name}:deployer"}
    eventually(lambda: project.cluster.request("GET", path, headers=as_deployer).is_success)
    project.configure(serviceAccount="deployer")
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
    owned_by(project, claim("data"), database(project, *numbered(3), priority | {"value": 5}))
    assert pushed(project, *numbered(3)).outcome == "held"


def test_numbered_names_are_not_taken_for_hashes(project):
    customers = config_maps(*(f"customer-10000{number}" for number in range(4)))
    project.synced(*customers)
    assert pushed(project, customers[0]).outcome == "held"


@pytest.mark.parametrize("how", ["renamed", "hook"])
def test_who_made_an_object_is_not_forgotten(project, how):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ci"}}
    app = "new" if how == "renamed" else "app"
    make(project, with_metadata(account, annotations={"role": "arn"}), "Terraform")
    marks = {"helm.sh/hook": "pre-install,pre-upgrade"} if how == "hook" else {}
    project.synced(with_metadata(account, annotations=marks), config_map("a"))
    assert "Terraform still owns fields" in project.command("uninstall", "app").out
    project.configure({"name": app, "path": "app"})
    project.sync(app)
    project.commit(config_map("a"))
    assert (project.sync(app).outcome, held(project, app)) == ("held", {"ci"})


def test_a_hook_that_an_older_record_does_not_know_is_held(project):
    project.synced(*numbered(2))
    older = project.get("ConfigMap", RECORD)
    project.synced(*numbered(3), secret("login", {"a": "b"}, {"helm.sh/hook": "pre-upgrade"}))
    restore(project, older, keeps_managers=False)
    assert (pushed(project, *numbered(3)).outcome, held(project)) == ("held", {"login"})


def test_a_restored_app_reruns_no_job_and_goes_on_pruning(project):
    project.synced(job("seed"), *numbered(3))
    project.cluster.kubectl("delete", "job", "seed", "-n", project.namespace)
    for name in ("c0", "c1", "c2", RECORD):
        restore(project, project.get("ConfigMap", name), keeps_managers=False)
    assert project.sync().outcome == "healthy"
    project.synced(job("seed"), *numbered(2))
    assert (names(project), names(project, "Job")) == ({"c0", "c1"}, set())


@pytest.mark.parametrize("as_hook", [False, True])
def test_a_restored_object_that_is_not_written_is_searched_for_once(project, as_hook):
    project.configure(drift="report")
    marks = {"helm.sh/hook": "pre-install,pre-upgrade"} if as_hook else None
    project.synced(config_map("a"), config_map("b", annotations=marks))
    restore(project, project.get("ConfigMap", "b") | {"data": {"key": "older"}}, keeps_managers=False)
    project.sync()
    mark = project.cluster.mark()
    project.sync()
    assert len(project.cluster.requests_since(mark)) <= 30
