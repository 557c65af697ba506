"""A chart is told the truth about its release and its cluster."""

import base64

import pytest

from gitsync.model.yamltext import dump_yaml
from tests.apply.test_trust import ALL, grant
from tests.charts.helpers import commit_chart, data, failure, healthy, map_of, put, secret_of, texts
from tests.daemon.helpers import healthy_at, let_it_poll, status_when
from tests.prune.helpers import group_of
from tests.render.conftest import each_helm  # noqa: F401
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import config_map, deployment, job, secret, service, widget_definition
from tests.support.waiting import eventually

RELEASE = map_of(release='list .Release.IsInstall .Release.IsUpgrade .Release.Revision | join " "')
LOGIN = 'lookup "v1" "Secret" .Release.Namespace "login"'
KEPT_PASSWORD = secret_of(password=f'dig "data" "password" (randAlphaNum 16 | b64enc) ({LOGIN}) | b64dec')


def only_if(condition, body):
    return f"{{{{ if {condition} }}}}\n{dump_yaml(body)}{{{{ end }}}}"


@pytest.mark.usefixtures("each_helm")
def test_a_seed_runs_at_the_install_and_a_migration_at_each_upgrade(project):
    hook = {"helm.sh/hook": "post-install,post-upgrade"}
    jobs = [
        only_if(f".Release.Is{when}", job(when.lower(), annotations=hook)) for when in ("Install", "Upgrade")
    ]
    commit_chart(project, RELEASE, *jobs)
    healthy(project)
    project.repo.commit({"README.md": "No input of the chart"})
    project.assert_settled()
    assert (data(project), project.get("Job", "upgrade")) == ({"release": "true false 1"}, None)

    runs = set()
    for number, values in ((2, {"size": 2}), (3, {})):
        commit_chart(project, RELEASE, *jobs, **values)
        assert f"false true {number}" in repr(project.diff().changes)
        healthy(project)
        runs.add(project.uid("Job", "upgrade"))
        assert (data(project), project.get("Job", "install")) == ({"release": f"false true {number}"}, None)
    assert len(runs) == 2
    project.assert_settled()


@pytest.mark.usefixtures("each_helm")
def test_lookup_and_capabilities_give_what_the_cluster_has(project):
    put(project, secret("login", {"password": "hunter2secret"}))
    put(project, service("web", ports=[{"port": 80}]))
    template = map_of(
        typed='eq 80 (first (lookup "v1" "Service" .Release.Namespace "web").spec.ports).port',
        absent='"gone" | lookup "v1" "ConfigMap" .Release.Namespace | len',
        listed='(lookup "v1" "Service" .Release.Namespace "").items | len',
        wide='(lookup "v1" "Namespace" "" .Release.Namespace).status.phase',
        through_tpl="tpl .Values.text .",
        derived=f'({LOGIN}).data.password | b64dec | upper | replace "2" "-"',
        version="print .Capabilities.KubeVersion.GitVersion | eq $.Capabilities.KubeVersion.String",
        literal='tpl `{{ (lookup "v1" "Service" .Release.Namespace "web").metadata.name }}` .',
        removed='.Capabilities.APIVersions.Has "extensions/v1beta1"',
        served='.Capabilities.APIVersions.Has "apps/v1/Deployment"',
    )
    commit_chart(project, template, text='{{ (lookup "v1" "Service" .Release.Namespace "web").kind }}')
    shown = project.command("diff").out + project.command("sync").err
    assert data(project) == {
        "typed": "true",
        "absent": "0",
        "listed": "1",
        "wide": "Active",
        "through_tpl": "Service",
        "derived": "HUNTER-SECRET",
        "removed": "false",
        "served": "true",
        "version": "true",
        "literal": "web",
    }
    put(project, secret("login", {"password": "another2secret"}))
    shown += (changed := project.command("diff")).out
    assert changed.code == 1 and "data.derived" in changed.out
    assert "hunter" not in shown.lower() and "another" not in shown.lower()


def test_the_daemon_follows_what_a_chart_has_looked_up(project):
    template = map_of(
        colour='required "no settings yet" (lookup "v1" "ConfigMap" .Release.Namespace "in").data'
    )
    project.configure(interval="1h")
    commit_chart(project, template)
    with project.daemon():
        status_when(project, sync="Failed", saying="no settings yet")
        for colour in ("red", "blue"):
            put(project, config_map("in", {"colour": colour}))
            eventually(lambda colour=colour: data(project) == {"colour": f"map[colour:{colour}]"})


def test_applying_a_render_does_not_change_it(project):
    counter = 'lookup "v1" "ConfigMap" .Release.Namespace "out" | dig "data" "count" "0" | add1'
    templates = map_of(count=counter), only_if(f"not ({LOGIN})", secret("login", {"a": "b"}))
    project.configure(interval="1s")
    revision = commit_chart(project, *templates)
    with project.daemon() as daemon:
        healthy_at(project, revision)
        let_it_poll(daemon)
    project.assert_settled()
    assert (data(project), texts(project)) == ({"count": "1"}, {"a": "b"})


def commit_an_upgrade(project, template=KEPT_PASSWORD):
    """Installs the chart first, since only an upgrade finds the chart's own Secret."""
    commit_chart(project, template)
    healthy(project)
    return commit_chart(project, template, RELEASE)


def test_a_password_that_the_chart_looks_up_survives_upgrades_deletion_and_an_edit(project):
    revision, first = commit_an_upgrade(project), texts(project)
    project.configure(interval="1s")
    with project.daemon() as daemon:
        healthy_at(project, revision)
        project.cluster.delete("Secret", "login", project.namespace)
        assert eventually(lambda: texts(project)) == first
        project.cluster.patch("Secret", "login", project.namespace, {"stringData": {"password": "rotated"}})
        let_it_poll(daemon)
        assert texts(project) == {"password": "rotated"}

        path = project.cluster.path("Secret", "login", project.namespace)
        project.cluster.request("PUT", path, json=secret("login", {"password": "unlabelled"}))
        eventually(lambda: project.get("Secret", "login")["metadata"].get("labels"))
    assert texts(project) == {"password": "unlabelled"}


@pytest.mark.parametrize("during_the_write", [False, True])
def test_a_repair_does_not_undo_an_edit_that_the_chart_has_yet_to_see(project, during_the_write):
    def edit(**values):
        project.cluster.patch("Secret", "login", project.namespace, {"stringData": values}, "kubectl-edit")

    def rotate_once(request):
        is_the_moment = request.method == "PATCH" and request.is_write == during_the_write
        if is_the_moment and request.path.endswith("/secrets/login") and passwords:
            edit(password=passwords.pop())

    passwords = ["rotated"]
    revision = commit_an_upgrade(project, KEPT_PASSWORD + "  user: admin\n")
    with FaultyProxy(project.cluster.sandbox) as proxy, project.daemon({"KUBECONFIG": proxy.kubeconfig}):
        healthy_at(project, revision)
        proxy.before = rotate_once
        edit(user="by-hand")
        eventually(lambda: texts(project)["user"] == "admin")
    assert texts(project) == {"password": "rotated", "user": "admin"}


def test_a_secret_that_is_made_anew_by_hand_just_before_its_repair_keeps_its_password(project):
    def come_first(request):
        if request.is_write and request.path.endswith("/secrets/login") and passwords:
            put(project, secret("login", {"password": passwords.pop()}))

    passwords = ["rotated"]
    revision = commit_an_upgrade(project)
    with FaultyProxy(project.cluster.sandbox) as proxy, project.daemon({"KUBECONFIG": proxy.kubeconfig}):
        healthy_at(project, revision)
        proxy.before = come_first
        project.cluster.delete("Secret", "login", project.namespace)
        eventually(lambda: (project.get("Secret", "login") or {}).get("metadata", {}).get("labels"))
    assert texts(project) == {"password": "rotated"}


def test_a_password_may_be_rotated_while_the_newest_commit_is_broken(project):
    revision = commit_an_upgrade(project)
    project.configure(interval="0.3s")
    with project.daemon():
        healthy_at(project, revision)
        commit_chart(project, "{{ broken")
        status_when(project, sync="Failed")
        project.cluster.patch("Secret", "login", project.namespace, {"stringData": {"password": "rotated"}})
        [left] = eventually(lambda: project.record().status.pending)
        assert "may be a new password" in left.note
        healthy_at(project, commit_chart(project, KEPT_PASSWORD, RELEASE, size=2))
    assert texts(project) == {"password": "rotated"}


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        (
            {"serviceAccount": "deployer"},
            '"v1" "Secret" .Release.Namespace "login"',
            "Give the app that right",
        ),
        ({"allowedNamespaces": []}, '"v1" "ConfigMap" "default" "x"', "allowedNamespaces"),
        ({"allowedNamespaces": [], "allowClusterScoped": True}, '"v1" "Secret" "" ""', "in every namespace"),
        ({}, '"v1" "Secret" .Release.Namespace "gitsync-key"', "gitsync's own state"),
        ({}, '"nowhere.example.com/v1" "Thing" "" "x"', "is not in this cluster"),
    ],
)
def test_a_read_that_is_refused_is_an_error_and_not_an_absence(project, settings, arguments, cause):
    grant(project, "deployer", ("", "configmaps", ALL))
    project.configure(**settings)
    commit_chart(project, map_of(found=f"lookup {arguments}"))
    assert cause in failure(project)


def test_a_pull_requests_chart_gets_no_secret(project):
    put(project, secret("login", {"password": "hunter2secret"}))
    commit_chart(project, config_map("out"))
    healthy(project)
    project.repo.git("switch", "-c", "proposal")
    probe = (
        f'{{{{ if ({LOGIN}).data.password | b64dec | hasPrefix "hun" }}}}{{{{ fail "seen" }}}}{{{{ end }}}}'
    )
    commit_chart(project, config_map("out"), probe)
    preview = project.command("diff", "--ref", "proposal")
    assert preview.code == 0 and "stand-ins" in preview.err + preview.out
    assert "seen" in project.command("diff", "--ref", "proposal", "--trust-ref").err


def test_a_render_says_that_it_has_no_cluster(project):
    project.configure(helm={"valuesFrom": [{"kind": "Secret", "name": "login"}]})
    commit_chart(project, RELEASE)
    rendered = project.command("render")
    assert "true false 1" in rendered.out
    assert (
        "as a first install" in rendered.err
        and "Secret login of `helm.valuesFrom` is left out" in rendered.err
    )


def test_a_subchart_with_crds_installs_under_two_aliases(project):
    aliases = [{"name": "sub", "version": "1.0.0", "alias": name} for name in ("one", "two")]
    files = {
        "Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": aliases},
        "charts/sub/Chart.yaml": {"apiVersion": "v2", "name": "sub", "version": "1.0.0"},
        "charts/sub/crds/widgets.yaml": widget_definition(group_of(project)),
        "templates/early.yaml": f'{{{{ $_ := lookup "{group_of(project)}/v1" "Widget" "default" "x" }}}}',
        "charts/sub/templates/map.yaml": map_of('"{{ .Chart.Name }}"', revision=".Release.Revision"),
    }
    project.repo.commit({f"app/{name}": content for name, content in files.items()})
    assert healthy(project).written == {"create": 3}
    project.repo.commit({"app/values.yaml": {"a": 1}})
    healthy(project)
    assert data(project, "one") == data(project, "two") == {"revision": "2"}


def test_pods_that_wait_for_a_later_hook_name_it_and_the_cure(project):
    commit_chart(
        project, deployment("web", "missing"), job("setup", annotations={"helm.sh/hook": "post-install"})
    )
    message = project.sync(timeout=2).message
    assert f"Job {project.namespace}/setup" in message and "`wait: false`" in message
    project.configure(wait=False)
    assert project.sync().outcome == "applied" and project.get("Job", "setup")


def test_a_secrets_value_is_masked_in_a_charts_error(project):
    put(project, secret("login", {"password": "hunter2secret"}))
    commit_chart(project, f'{{{{ fail (print "bad " ({LOGIN}).data.password) }}}}')
    message = failure(project)
    assert "bad" in message and base64.b64encode(b"hunter2secret").decode()[:12] not in message


def test_a_secret_that_a_chart_makes_only_once_outlives_the_upgrades(project):
    once = f"{{{{ if not ({LOGIN}) }}}}\n{secret_of(password='randAlphaNum 16')}{{{{ end }}}}"
    commit_chart(project, RELEASE, once)
    healthy(project)
    before = texts(project)
    commit_chart(project, RELEASE, once, size=2)
    healthy(project)
    project.assert_settled()
    assert texts(project) == before


def test_a_renamed_app_keeps_its_release(project):
    project.configure(helm={"releaseName": "shop"})
    for size in (1, 2):
        commit_chart(project, RELEASE, size=size)
        healthy(project)
    project.configure({"name": "new", "path": "app"}, helm={"releaseName": "shop"})
    healthy(project, name="new")
    assert data(project) == {"release": "false true 2"}
