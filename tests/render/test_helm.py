import json

import pytest

from gitsync.model.fields import Item
from gitsync.render.renderer import Capabilities
from tests.render.helpers import Link, chart, config_map, encoded

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "crd"},
}


def hook(name, event):
    return config_map() | {"metadata": {"name": name, "annotations": {"helm.sh/hook": event}}}


def cluster(version, *apis):
    async def capabilities():
        return Capabilities(version, frozenset(apis))

    return capabilities


async def test_a_chart_gives_its_crds_and_hooks_but_no_tests(project, each_helm):
    files = chart("web", "release: {{ .Release.Name }} {{ .Release.Namespace }}")
    files |= {"web/crds/crd.yaml": CRD, "web/templates/NOTES.txt": "Hello", "web/templates/off.yaml": "# off"}
    files |= {"web/templates/hooks.yaml": Link("../../hooks.yaml")}
    files |= {"hooks.yaml": [hook("migrate", "pre-upgrade"), hook("probe", "test")]}
    render = await project.render(files, path="web", namespace="prod")
    assert [(m.body["metadata"]["name"], m.origin.file) for m in render.manifests] == [
        *(("crd", "web/crds/crd.yaml"), ("web", "web/templates/map.yaml")),
        ("migrate", "web/templates/hooks.yaml"),
    ]
    assert render.manifests[1].body["data"] == {"release": "shop prod"}
    assert not any(manifest.unstable for manifest in render.manifests)


async def test_later_values_win(project, each_helm):
    files = chart("web", "all: {{ .Values | toJson | quote }}")
    files |= {"web/a.yaml": "a: 1\nb: 1\nc: 1\n".encode("utf-16"), "env/b.yaml": "b: 2\nc: 2\n", "empty": ""}
    values = {"c": "y", "colour": None, "odd": "a,b={{ c }}\x85"}
    helm = {"valuesFiles": ["a.yaml", "../env/b.yaml", "../empty"], "values": values}
    data = await project.data(files, path="web", helm=helm)
    assert json.loads(data["all"]) == {"a": 1, "b": 2, "c": "y", "odd": values["odd"]}


async def test_a_chart_sees_the_cluster_and_renders_again_when_that_changes(project, each_helm):
    facts = '{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "a.io/v1/B" }}'
    project.write(chart("web", f"facts: {facts}"))
    assert await project.data(capabilities=cluster("v1.30.3-eks-1")) == {"facts": "30 false"}
    for _ in range(2):
        assert await project.data(capabilities=cluster("v1.31.0+k3s1", "a.io/v1/B")) == {"facts": "31 true"}
    assert len(project.renders) == 2


async def test_a_chart_that_ignores_the_cluster_does_not_ask_it(project):
    async def fail():
        pytest.fail("the cluster was asked")

    assert (await project.render(chart("web"), capabilities=fail)).reads.capabilities is None


RANDOM = """\
apiVersion: v1
kind: Pod
metadata:
  name: pod
  annotations: {at: {{ now | date "2006-01-02 15:04" | quote }}, fixed: same}
spec:
  containers:
  - {name: main, image: web, env: [{name: A, value: a}, {name: B, value: x{{ randAlphaNum 16 }} }]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job-{{ randAlpha 12 | lower }} }
"""


async def test_random_values_are_marked_and_stay_the_same_between_polls(project, each_helm):
    render = await project.render(chart("web") | {"web/templates/random.yaml": RANDOM})
    main, variable = Item((("name", "main"),)), Item((("name", "B"),))
    assert [manifest.unstable for manifest in render.manifests] == [
        *((), (("metadata", "annotations", "at"), ("spec", "containers", main, "env", variable, "value")), ())
    ]
    assert "Pod pod: the chart gives metadata.annotations.at, spec.containers[name=main]" in render.notices[0]
    assert render.manifests[2].body["metadata"]["name"] == "job-qxlmvbkdrswn"
    assert await project.render() is render


async def test_a_broken_chart_names_its_file(project, each_helm):
    project.write({f"apps/{name}": content for name, content in chart("web").items()})
    broken = {"apps/web/templates/bad.yaml": '\n{{ required "give a size" .Values.size }}'}
    message = await project.error(broken, path="apps/web")
    assert "apps/web/templates/bad.yaml:2" in message and "give a size" in message


@pytest.mark.parametrize(
    ("files", "helm", "message"),
    [
        ({}, {"valuesFiles": ["gone.yaml"]}, "`helm.valuesFiles`: gone.yaml does not exist"),
        ({"web/v.yaml": "a:\n\tb: c"}, {"valuesFiles": ["v.yaml"]}, "web/v.yaml:2: this line is indented"),
        ({"web/v.yaml": "- a"}, {"valuesFiles": ["v.yaml"]}, "web/v.yaml:1: values must be a map"),
        ({}, {"releaseName": "--debug"}, "'--debug' cannot name a Helm release"),
        ({"web/values.schema.json": '{"required": ["size"]}'}, {}, "missing property 'size'"),
        ({"web/Chart.yaml": ""}, {}, "web/Chart.yaml: helm failed"),
        ({"web/templates/b.yaml": "metadata: {name: b}"}, {}, "web/templates/b.yaml: helm printed something"),
    ],
)
async def test_bad_values_and_settings_are_explained(project, files, helm, message):
    assert message in await project.error(chart("web") | files, path="web", helm=helm)


async def test_a_schema_cannot_make_helm_download(project, server, each_helm):
    schema = json.dumps({"$ref": f"{server.url}/schema.json"})
    render = await project.render(chart("web") | {"web/values.schema.json": schema})
    assert server.requests == []
    assert "the values were not checked" in render.notices[0]


async def test_settings_that_have_no_effect_are_noticed(project):
    files = {"kustomization.yaml": "resources: [map.yaml]", "map.yaml": encoded(config_map())}
    first, second = (await project.render(files, helm={"values": {"a": 1}}, exclude=["map.yaml"])).notices
    assert "`exclude` do not apply" in first and "the `helm` settings are unused" in second


@pytest.mark.parametrize("stamp", ["now | unixEpoch", 'dateInZone "15:04:05" (now) "UTC"', "tpl .Values.t ."])
@pytest.mark.parametrize("inflated", [False, True])
async def test_a_timestamp_in_any_zone_is_marked(project, stamp, inflated):
    files = chart("charts/web", f"at: {{{{ {stamp} | quote }}}}")
    if "tpl" in stamp:
        files["charts/web/values.yaml"] = {"t": "{{ now.Unix }}"}
    files["kustomization.yaml"] = {"helmCharts": [{"name": "web", "releaseName": "web"}]}
    app = {"kustomize": {"helmCharts": True}} if inflated else {"path": "charts/web"}
    assert (await project.render(files, **app)).manifests[0].unstable == (("data", "at"),)


def local(folder, version, alias):
    return {"name": "db", "version": version, "repository": f"file://../{folder}", "alias": alias}


async def test_two_local_versions_of_a_chart_render_under_aliases(project, each_helm):
    for major in "12":
        files = chart(f"v{major}/db", f"from: v{major}", version=f"{major}.0.0")
        project.write(
            {
                name: text.replace("db", "{{ .Chart.Name }}") if "map" in name else text
                for name, text in files.items()
            }
        )

    def web(version, folder="v2/db"):
        return chart("web", dependencies=[local("v1/db", "1.0.0", "old"), local(folder, version, "new")])

    new, old, _ = (await project.render(web("2.x"), path="web")).manifests
    assert [old.body, new.body] == [
        config_map(name, **{"from": v}) for name, v in [("old", "v1"), ("new", "v2")]
    ]
    assert [old.origin.file, new.origin.file] == ["v1/db/templates/map.yaml", "v2/db/templates/map.yaml"]
    assert "version of db is not the one asked for" in await project.error(web("3.x"), path="web")
    message = await project.error(web("1.0.0", "fork/db") | chart("fork/db"), path="web")
    assert "fork/db and v1/db are both db 1.0.0" in message


async def test_an_error_in_a_dependency_names_the_real_file(project, each_helm):
    files = chart("web", dependencies=[local("libs/db", "1.x", "two")])
    files |= chart("libs/db", dependencies=[{"name": "util", "version": "1.x", "alias": "tools"}])
    project.write(files | chart("libs/db/charts/util"))
    for bad in ("libs/db/templates/bad.yaml", "libs/db/charts/util/templates/bad.yaml"):
        message = await project.error({bad: "x: {{ .Values.a.b.c }}"}, path="web")
        assert f" {bad}:1:13" in message and "web/charts" not in message
        project.write({bad: None})
