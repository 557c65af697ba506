"""What people told gitsync or another tool about applying an object is honoured or refused."""

import pytest

from gitsync.engine import policies
from gitsync.engine.annotations import BadAnnotation
from tests.prune.helpers import config_maps, inventory, names, notices, pushed, set_metadata
from tests.prune.test_adoption import make
from tests.support.manifests import config_map, job
from tests.support.waiting import eventually

FLUX = "kustomize.toolkit.fluxcd.io/"
CREATE_ONLY = [
    {"gitsync.dev/apply": "create-only"},
    {f"{FLUX}ssa": "IfNotPresent"},
    {"client.lifecycle.config.k8s.io/mutation": "ignore"},
    {"kapp.k14s.io/update-strategy": "skip"},
]
NEVER = [
    {"gitsync.dev/apply": "never"},
    {f"{FLUX}ssa": "ignore"},
    {f"{FLUX}reconcile": "Disabled"},
    {"configmanagement.gke.io/managed": "disabled"},
    {"kapp.k14s.io/noop": ""},
]


def marked(marks, value):
    return [config_map(f"c{number}", {"token": value}, each) for number, each in enumerate(marks)]


def tokens(project, count):
    return {project.get("ConfigMap", f"c{number}")["data"]["token"] for number in range(count)}


def fill_in(project, count, value):
    for number in range(count):
        project.cluster.patch("ConfigMap", f"c{number}", project.namespace, {"data": {"token": value}})


def test_a_placeholder_is_created_once_and_applied_again_only_when_the_policy_goes(project):
    count = len(CREATE_ONLY)
    project.synced(*marked(CREATE_ONLY, "placeholder"))
    fill_in(project, count, "real")
    project.assert_settled()
    assert project.synced(*marked(CREATE_ONLY, "another placeholder")).sync == "Synced"
    assert tokens(project, count) == {"real"}

    project.synced(*marked([{}] * count, "from Git"))
    assert tokens(project, count) == {"from Git"}


def test_a_create_only_object_that_was_there_before_is_neither_written_nor_pruned(project):
    make(project, config_map("c0", {"token": "real"}), "operator")
    mark = project.cluster.mark()
    project.synced(*marked(CREATE_ONLY[:1], "placeholder"), config_map("other"))
    project.synced(config_map("other"))
    assert [each.name for each in project.cluster.writes_since(mark)] == ["other"]


def test_what_git_says_never_to_apply_is_neither_written_nor_pruned(project):
    project.synced(*marked([{}] * len(NEVER), "old"), config_map("other"))
    mark = project.cluster.mark()
    project.synced(*marked(NEVER, "new"), config_map("other"), config_map("absent", annotations=NEVER[0]))
    assert "neither applied nor pruned" in notices(project)
    project.synced(config_map("other"))
    assert (project.cluster.writes_since(mark), inventory(project)) == ([], {"other"})


def test_a_mark_on_the_live_object_keeps_a_commit_out_and_the_app_says_so(project):
    marks = NEVER + CREATE_ONLY
    project.synced(*marked([{}] * len(marks), "old"))
    for number, each in enumerate(marks):
        set_metadata(project, "ConfigMap", f"c{number}", annotations=each)
    fill_in(project, len(marks), "by hand")
    assert project.sync().sync == "Synced"

    result = pushed(project, *marked([{}] * len(marks), "new"))
    assert (result.sync, tokens(project, len(marks))) == ("OutOfSync", {"by hand"})
    assert f"not written while it has {FLUX}reconcile: Disabled" in result.message

    set_metadata(project, "ConfigMap", "c0", annotations=dict.fromkeys(marks[0]))
    project.sync()
    assert tokens(project, 1) == {"new"}
    pushed(project, config_map("other"), approve_prune=True)
    pushed(project, config_map("other"), approve_prune=True)
    assert names(project) == {"other", *(f"c{number}" for number in range(1, len(NEVER)))}


@pytest.mark.parametrize("mark", [{"gitsync.dev/apply": "merge"}, {f"{FLUX}ssa": "Merge"}])
def test_merge_leaves_what_people_add_and_still_sets_what_git_states(project, mark):
    project.synced(*marked([mark], "from Git"))
    project.cluster.patch("ConfigMap", "c0", project.namespace, {"data": {"token": "edited", "added": "1"}})
    project.sync()
    assert project.get("ConfigMap", "c0")["data"] == {"token": "from Git", "added": "1"}
    project.assert_settled()


def test_an_object_without_drift_detection_changes_only_for_a_commit(project):
    mark = [{"helm.toolkit.fluxcd.io/driftDetection": "disabled"}]
    project.synced(*marked(mark, "one"))
    fill_in(project, 1, "tuned")
    project.assert_settled()
    project.synced(*marked(mark, "two"))
    assert tokens(project, 1) == {"two"}


def test_another_tools_leave_to_recreate_counts(project):
    marks = [{f"{FLUX}force": "enabled"}, {"kapp.k14s.io/update-strategy": "fallback-on-replace"}]
    for value in ("one", "two"):
        project.synced(*(each | {"immutable": True} for each in marked(marks, value)))
    assert tokens(project, 2) == {"two"}


@pytest.mark.parametrize(
    "mark",
    [
        {"gitsync.dev/apply": "createonly"},
        {f"{FLUX}ssa": "IfNotExists"},
        {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"},
        {"argocd.argoproj.io/sync-options": "PrunePropagationPolicy=orphan"},
        {"kapp.k14s.io/update-strategy": "always-replace"},
        {"kapp.k14s.io/versioned": ""},
        {"kapp.k14s.io/invented-next-year": ""},
        {"config.kubernetes.io/apply-time-mutation": "[]"},
        {"configsync.gke.io/cluster-name-selector": "prod"},
    ],
    ids=str,
)
def test_a_wish_that_cannot_be_honoured_is_refused_by_name(mark):
    with pytest.raises(BadAnnotation) as refusal:
        policies.verify(config_map("a", annotations=mark))
    assert refusal.value.path[-1] in mark


def test_a_refused_wish_stops_the_commit_before_any_write(project):
    result = pushed(project, *config_maps("a"), config_map("b", annotations={f"{FLUX}ssa": "IfNotExists"}))
    assert (result.outcome, names(project)) == ("failed", set())
    assert "objects.yaml" in result.message


def test_the_real_end_of_a_job_that_is_not_waited_for_is_recorded(project):
    def runs():
        return {key.name: entry.run.outcome for key, entry in project.record().inventory.items()}

    not_awaited = {"gitsync.dev/wait": "false"}
    stuck = job("stuck", "missing", annotations=not_awaited)
    project.synced(
        stuck, job("fails", "crash", annotations=not_awaited), job("ends", "slow", annotations=not_awaited)
    )
    assert (runs()["stuck"], runs()["ends"]) == ("started", "started")
    eventually(
        lambda: project.sync() and runs() == {"stuck": "started", "fails": "failed", "ends": "succeeded"}
    )
    assert "failed" in str(project.record().verdicts)
