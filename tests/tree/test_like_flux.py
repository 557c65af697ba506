"""Small Flux repositories. The real flux judges Kustomizations; for the rest, its manual and source do."""

import json

import pytest

from tests.render.helpers import config_map, deployment, secret
from tests.support.declared_apps import by_identity, read_tree
from tests.support.flux_build import all_rendered, flux_build

OWN = {"kind": "GitRepository", "name": "flux-system"}
VERSIONS = {
    "Kustomization": "kustomize.toolkit.fluxcd.io/v1",
    "HelmRelease": "helm.toolkit.fluxcd.io/v2",
    "HelmChart": "source.toolkit.fluxcd.io/v1",
    "ArtifactGenerator": "source.extensions.fluxcd.io/v1beta1",
}


def resource(kind, **spec):
    metadata = {"name": "shop", "namespace": "flux-system"}
    return {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def kustomization(**spec):
    return resource(
        "Kustomization", **{"interval": "1h0m0s", "prune": True, "path": "./shop", "sourceRef": OWN} | spec
    )


@pytest.fixture
def shop(repo, tmp_path):
    def shop(files, *declarations):
        repo.commit(files | {"root/all.yaml": list(declarations)})
        return read_tree(tmp_path, {"repo": repo.url, "path": "root"})["shop"]

    return shop


def widget(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec}


def variables(**values):
    return {"postBuild": {"substitute": values}}


PART = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
OWN_FIELDS = {
    "images": [{"name": "web", "newName": "mirror/web", "newTag": "2"}],
    "namePrefix": "own-",
    "labels": [{"pairs": {"team": "own"}}],
    "commonAnnotations": {"note": "own"},
    "configMapGenerator": [{"name": "made", "literals": ["a=b"]}],
}
FUNCTIONS = (
    *("#v", "#u", "v:1", "v:1:3", "v:20", "u:0:2", "v#*.", "v##*.", "v%.*", "v%%.*", "v#*/", "v%/*", "v#*"),
    *("v/ab/x", "v//ab/x", "v/#ab/x", "v/%d/x", "v/ab/", r"v//\//-", "v/a*/x", "v^", "v^^", "v,,", "v:?why"),
    *("e=d", "e:=d", "e:-d", "no=d", "no:=${v}", "no:=${#v}", "no:=a$$b", "no:="),
)
TYPED = {
    "n": "3",
    "f": "1.5",
    "t": "true",
    "y": "yes",
    "l": "[a, b]",
    "q": '"3"',
    "e": "",
    "z": "007",
    "m": "a\nb",
}
BUILDS = {
    "image-tag": ({}, {"images": [{"name": "web", "newTag": "3"}]}),
    "image-over-own": (OWN_FIELDS, {"images": [{"name": "web", "newTag": "3"}]}),
    "image-digest": (OWN_FIELDS, {"images": [{"name": "web", "digest": f"sha256:{'a' * 64}"}]}),
    "image-renamed": (OWN_FIELDS, {"images": [{"name": "mirror/web", "newName": "other"}]}),
    "components": (OWN_FIELDS, {"components": ["../part"]}),
    "components-missing": (
        OWN_FIELDS,
        {"components": ["../none", "../part"], "ignoreMissingComponents": True},
    ),
    "components-with-no-kustomization": (None, {"components": ["../part"], "targetNamespace": "prod"}),
    "names": (OWN_FIELDS, {"namePrefix": "a-", "nameSuffix": "-z", "targetNamespace": "prod"}),
    "metadata": (None, {"commonMetadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}}),
    "metadata-over-own": (
        OWN_FIELDS,
        {"commonMetadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}},
    ),
    "patches": (
        OWN_FIELDS,
        {"patches": [{"target": {"name": "web"}, "patch": "- {op: add, path: /spec/replicas, value: 4}"}]},
    ),
}
SUBSTITUTIONS = {
    "functions": (
        {f"f{n}": f"<${{{each}}}>" for n, each in enumerate(FUNCTIONS)},
        variables(v="ab/c.ab.d", e="", u="é"),
    ),
    "types": (
        {name: f"${{{name}}}" for name in TYPED} | {"part": "1.${n}", "two": "${n}${n}"},
        variables(**TYPED),
    ),
    "escapes": (
        {"a": "$${v} $$v $v $$${v}", "${v}": "key", "script": "echo ${v}\n$$HOME\n"},
        variables(v="x"),
    ),
    "no-variables": ({"a": "${v:=d} $${v}"}, {}),
    "empty-variables": ({"a": "${v:=d} $${v}"}, variables()),
}


@pytest.mark.parametrize("name", BUILDS)
def test_a_kustomization_builds_as_in_flux(name, shop, repo, tmp_path):
    own, spec = BUILDS[name]
    files = {"shop/all.yaml": [deployment(), config_map(a="b")]}
    files["part/kustomization.yaml"] = PART | {"configMapGenerator": [{"name": "part", "literals": ["a=b"]}]}
    files |= {} if own is None else {"shop/kustomization.yaml": {"resources": ["all.yaml"]} | own}
    found = shop(files, body := kustomization(**spec))
    assert by_identity(all_rendered(found)) == by_identity(flux_build(body, repo.path, tmp_path))


@pytest.mark.parametrize("name", SUBSTITUTIONS)
def test_variables_are_filled_in_as_in_flux(name, shop, repo, tmp_path):
    fields, spec = SUBSTITUTIONS[name]
    found = shop({"shop/all.yaml": widget(**fields)}, body := kustomization(**spec))
    assert found.objects[0]["spec"] == flux_build(body, repo.path, tmp_path)[0]["spec"]


CHART = {
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/values.yaml": {"a": "chart", "own": "chart"},
    "chart/prod.yaml": {"a": "prod"},
    "chart/templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, "
    "data: {json: {{ toJson .Values | quote }} }}",
    "chart/templates/web.yaml": deployment(),
}
IN_GIT = {"chart": "./chart", "sourceRef": OWN}


def release(chart=IN_GIT, **spec):
    return resource("HelmRelease", interval="5m", chart={"spec": chart}, **spec)


def beside(body):
    return body | {"metadata": body["metadata"] | {"namespace": "flux-system"}}


def values_of(found):
    return json.loads(next(each for each in found.objects if each["kind"] == "ConfigMap")["data"]["json"])


def from_map(key, **more):
    return {"kind": "ConfigMap", "name": "settings", "valuesKey": key} | more


def test_later_values_win_and_inline_values_over_all(shop):
    first = config_map(**{"values.yaml": "{a: first, b: first, c: first, list: [1, 2], map: {x: 1}}"})
    second = secret(more="{b: second, c: second, list: [3], map: {z: 2}, own: null}")
    references = [
        {"kind": "ConfigMap", "name": "settings"},
        {"kind": "Secret", "name": "login", "valuesKey": "more"},
        from_map("absent", optional=True),
    ]
    found = shop(CHART, beside(first), beside(second), release(valuesFrom=references, values={"c": "inline"}))
    assert values_of(found) == {
        "a": "first",
        "b": "second",
        "c": "inline",
        "list": [3],
        "map": {"x": 1, "z": 2},
    }


def test_a_key_that_is_missing_and_not_optional_stops_the_release(shop):
    found = shop(CHART, beside(config_map(a="b")), release(valuesFrom=[from_map("absent")]))
    assert "absent" in found.problems[0]


def test_a_target_path_is_read_as_helm_reads_set(shop):
    data = {
        "number": "3",
        "quoted": "'3'",
        "list": "{a,2}",
        "commas": "a,b",
        "escaped": r"a\,b",
        "flag": "true",
    }
    references = [from_map(key, targetPath=f"at.{key}", literal=key == "commas") for key in data]
    references += [from_map("number", targetPath=r"dotted\.key"), from_map("number", targetPath="items[1].n")]
    references += [from_map("number", targetPath="literal", literal=True)]
    found = shop(
        CHART,
        beside(config_map(**data)),
        release(valuesFrom=references, values={"items": [{"n": 1}, {"m": 2}]}),
    )
    assert values_of(found) == {
        "a": "chart",
        "own": "chart",
        "at": {"number": 3, "quoted": "3", "list": ["a", 2], "commas": "a,b", "escaped": "a,b", "flag": True},
        "dotted.key": 3,
        "items": [{"n": 1}, {"m": 2, "n": 3}],
        "literal": "3",
    }


def test_values_come_from_a_config_map_that_the_same_commit_generates(repo, tmp_path):
    reference = {"kind": "ConfigMap", "fieldSpecs": [{"kind": "HelmRelease", "path": "spec/valuesFrom/name"}]}
    files = {
        "root/kustomization.yaml": {
            "namespace": "flux-system",
            "resources": ["release.yaml"],
            "configMapGenerator": [{"name": "settings", "files": ["values.yaml"]}],
            "configurations": ["names.yaml"],
        },
        "root/names.yaml": {"nameReference": [reference | {"version": "v1"}]},
        "root/release.yaml": release(valuesFrom=[from_map("values.yaml")]),
    }
    for value in ("one", "two"):
        repo.commit(CHART | files | {"root/values.yaml": {"a": value}})
        found = read_tree(tmp_path, {"repo": repo.url, "path": "root"})["shop"]
        assert found.app.helm.values_from[0].name.startswith("settings-")
        assert values_of(found)["a"] == value


@pytest.mark.parametrize(
    ("files", "values"),
    [
        (["./chart/prod.yaml"], {"a": "prod"}),
        (["chart/values.yaml", "chart/prod.yaml"], {"a": "prod", "own": "chart"}),
    ],
)
def test_values_files_take_the_place_of_the_charts_own(shop, files, values):
    assert values_of(shop(CHART, release(IN_GIT | {"valuesFiles": files}))) == values


def test_a_helm_chart_can_be_the_chart_ref(shop):
    chart = resource("HelmChart", interval="5m", valuesFiles=["chart/prod.yaml"], **IN_GIT)
    body = resource("HelmRelease", chartRef={"kind": "HelmChart", "name": "shop"}, values={"b": 1})
    assert values_of(shop(CHART, chart, body)) == {"a": "prod", "b": 1}


def test_each_post_renderer_works_on_the_result_of_the_last(shop):
    def replicas(operation, count):
        return {"op": operation, "path": "/spec/replicas", "value": count}

    target = {"kind": "Deployment"}
    renderers = [
        {"patches": [{"target": target, "patch": json.dumps([replicas("replace", 2)])}]},
        {"patchesJson6902": [{"target": target, "patch": [replicas("test", 2), replicas("replace", 3)]}]},
        {"patchesStrategicMerge": [deployment() | {"spec": {"paused": True}}]},
        {"images": [{"name": "web", "newName": "mirror/web"}]},
        {"images": [{"name": "mirror/web", "newTag": "2"}]},
    ]
    body = release(
        postRenderers=[{"kustomize": each} for each in renderers], commonMetadata={"labels": {"a": "b"}}
    )
    web = next(each for each in shop(CHART, body).objects if each["kind"] == "Deployment")
    assert (web["spec"]["replicas"], web["spec"]["paused"], web["metadata"]["labels"]) == (
        3,
        True,
        {"a": "b"},
    )
    assert web["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror/web:2"


SOURCES = ("src/a.yaml", "src/b.yml", "src/sub/c.yaml", "src/tests/d.yaml")


def generator(*copies):
    items = [each | {"from": f"@repo/{each['from']}", "to": f"@artifact/{each['to']}"} for each in copies]
    return resource(
        "ArtifactGenerator", sources=[OWN | {"alias": "repo"}], artifacts=[{"name": "made", "copy": items}]
    )


@pytest.mark.parametrize(
    ("source", "to", "exclude", "path", "names"),
    [
        ("src/**", "out/", [], "out", "abcd"),
        ("src/**", "", [], "sub", "c"),
        ("src/**", "", ["*.yml", "**/tests/**"], ".", "ac"),
        ("src", "out/", ["tests"], "out/src", "abc"),
        ("src/", "out", [], "out/src/sub", "c"),
        ("src/*.yaml", "out/", [], "out/src", "a"),
        ("src/s*", "", [], "src/sub", "c"),
        ("src/a.yaml", "out/", [], "out", "a"),
        ("src/a.yaml", "out/renamed.yaml", [], "out", "a"),
    ],
)
def test_an_artifact_has_its_files_where_flux_puts_them(shop, source, to, exclude, path, names):
    files = {each: config_map(name, a="b") for name, each in zip("abcd", SOURCES, strict=True)}
    body = kustomization(path=path, sourceRef={"kind": "ExternalArtifact", "name": "made"})
    found = shop(files, generator({"from": source, "to": to, "exclude": exclude}), body)
    assert sorted(each["metadata"]["name"] for each in found.objects) == list(names)


@pytest.mark.parametrize(
    ("strategy", "values"), [("Merge", {"a": "prod", "own": "chart"}), ("Overwrite", {"a": "prod"})]
)
def test_an_artifact_can_be_a_chart_with_other_values(shop, strategy, values):
    copies = (
        {"from": "chart/**", "to": ""},
        {"from": "chart/prod.yaml", "to": "values.yaml", "strategy": strategy},
    )
    body = resource("HelmRelease", chartRef={"kind": "ExternalArtifact", "name": "made"})
    assert values_of(shop(CHART, generator(*copies), body)) == values
