from pathlib import Path

import pytest

from gitsync.config.fleets import targets_of
from gitsync.config.load import parse_settings
from gitsync.config.patterns import expand_pattern
from gitsync.config.stages import count_of
from gitsync.model.errors import UsageError
from tests.support.cli import gitsync
from tests.tree.helpers import app, stopped, survey

START = """\
clusters:
  - {name: eu-1, labels: {env: prod, region: eu}, context: eu-1}
  - {name: us-1, labels: {env: prod}, context: us-1}
apps:
  - name: shop
    repo: https://git.example.com/shop.git
"""


def load(text):
    return parse_settings(
        (START + "".join(f"    {each}\n" for each in text.splitlines())).encode(), Path("c.yaml")
    )


def targets(text):
    settings = load(text)
    return {each.name: each for each in targets_of(settings.apps[0], settings.clusters)}


def test_a_cluster_belongs_to_the_first_stage_that_selects_it_for_that_namespace():
    found = targets(
        """\
helm: {values: {size: 1, legend: "{{cluster}} ${cluster}"}}
stages:
  - {name: own, path: ./staging/}
  - {name: test, clusters: {region: eu}, namespace: "test-{label.region}"}
  - {name: canary, clusters: {region: eu}, helm: {values: {site: "{cluster}"}}}
  - name: prod
    clusters: {env: prod}
    path: {cluster}
"""
    )
    assert {name: (each.stage, each.path, each.namespace) for name, each in found.items()} == {
        "shop.own": ("own", "staging", None),
        "shop.eu-1.test-eu": ("test", ".", "test-eu"),
        "shop.eu-1": ("canary", ".", None),
        "shop.us-1": ("prod", "us-1", None),
    }
    assert found["shop.eu-1"].helm.values == {"size": 1, "legend": "{{cluster}} ${cluster}", "site": "eu-1"}
    assert (found["shop.own"].cluster, found["shop.us-1"].cluster.context) == (None, "us-1")


def test_a_pattern_gives_each_directory_its_stages():
    text = (
        START.replace("name: shop", 'name: "{dir}"')
        + '    path: teams/*\n    stages: [{name: a, path: "teams/{dir}/a"}]\n'
    )
    (target,) = targets_of(expand_pattern(parse_settings(text.encode(), Path("c")).apps[0], "teams/red"), ())
    assert (target.name, target.path) == ("red.a", "teams/red/a")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("stages:\n- name: a\n- name: b\n  clusters: {env: dev}", 10, "stage b: it selects no cluster"),
        (
            "stages:\n- {name: a, clusters: {}}\n- {name: b, clusters: {env: prod}}",
            9,
            "earlier stages have all",
        ),
        ("clusters: {env: dev}", 7, "it selects no cluster"),
        ("clusters: {}\npath: '{label.region}'", 8, "cluster us-1 has no label region"),
        (
            "stages:\n- name: a\n  clusters: {}\n  path: '{label.region}'",
            10,
            "cluster us-1 has no label region",
        ),
        ("clusters: {}\nstages: [{name: a, clusters: {region: eu}}]", 7, "no stage has us-1"),
        ("stages:\n- {name: a, path: '{cluster}'}", 8, "needs a selector"),
        ("stages:\n- name: a\n- name: a", 9, "also named a"),
        ("stages:\n- name: a\n  ref: main", 9, "the same for all stages"),
        ("stages:\n- name: a\n  sook: 1m", 9, "did you mean soak?"),
        ("stages:\n- name: a\n  prune: yes please", 9, "it must be"),
        ("stages:\n- name: a\n  namespace: Shop", 9, "not a namespace's name"),
        ("stages:\n- {name: a, maxParallel: 0}", 8, "at least 1"),
        ("stages:\n- {name: a, maxUnavailable: some}", 8, "a share"),
        ("stages: [{name: a}]\nchildren: true", 8, "declares no apps"),
        ("clusters: {}\nstages:\n- {name: a, cluster: {context: x}}", 9, "has a selector in `clusters` too"),
        (
            "stages:\n- {name: a, cluster: {context: us-1}}\n- {name: b, clusters: {}}",
            9,
            "shop.a and shop.us-1 would be the same objects",
        ),
        ("stages: [{name: eu-1}, {name: b, clusters: {}}]", 7, "two targets would be named shop.eu-1"),
    ],
)
def test_what_cannot_work_is_refused_at_its_line(text, line, cause):
    with pytest.raises(UsageError) as refusal:
        load(text)
    (problem,) = str(refusal.value).splitlines()
    assert (problem.startswith(f"c.yaml:{line}: "), cause in problem) == (True, True), problem


@pytest.mark.parametrize(("value", "total", "count"), [(2, 9, 2), ("1%", 9, 1), ("50%", 9, 4), ("0%", 9, 0)])
def test_a_share_never_rounds_to_zero(value, total, count):
    assert count_of(value, total) == count


def test_a_stage_of_a_child_can_do_no_more_than_its_parent(repo):
    def staged(name, **stage):
        return app(name, path="web", stages=[{"name": "first"}, {"name": "last"} | stage])

    children = [
        staged("fine", namespace="team-b"),
        staged("namespace", namespace="kube-system"),
        staged("cluster", clusters={}),
        staged("kubeconfig", cluster={"context": "other"}),
        staged("program", renderer={"command": ["sh"], "trusted": True}),
        staged("file", helm={"repo": "https://charts.example.com", "password": {"file": "/etc/passwd"}}),
    ]
    repo.commit(
        {
            "root/apps.yaml": children,
            "web/a.yaml": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}},
        }
    )
    clusters = {"clusters": [{"name": "other", "context": "other"}]}
    apps = survey(repo, settings=clusters, namespace="team-a", allowedNamespaces=["team-*"])
    assert set(stopped(apps)) == {"namespace", "cluster", "kubeconfig", "program", "file"}
    assert all("spec.stages[1]" in each for each in stopped(apps).values())
    assert {"fine.first", "fine.last"} < set(apps)


def test_the_demo_walks_a_commit_through_two_stages():
    done = gitsync("demo", "--stages", "--once")
    assert (done.code, "prod has nginx 1.28-alpine" in done.out) == (0, True), done.out + done.err
