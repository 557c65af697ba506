"""Argo CD's own repository server judges the objects of an Application."""

import json

import pytest

from tests.render.helpers import config_map, deployment
from tests.support.argocd import Refused, application, running_argocd
from tests.support.declared_apps import by_identity, read_tree
from tests.support.repo import Repo

OWN, OTHER = "https://git.example.com/deploy", "https://git.example.com/values"
TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {values: {{ toJson .Values | quote }}, namespace: {{ .Release.Namespace }} }
"""
JSONNET = """\
local lib = import 'shared.libsonnet';
function(size=0, who='') [
  lib.map('first', {size: std.toString(size + 1), who: who, colour: std.extVar('colour')}),
  lib.map('second', {text: importstr 'note.txt'}),
]
"""


def chart(folder):
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
        f"{folder}/values.yaml": {
            "a": "chart",
            "b": "chart",
            "list": [{"x": 1}, {"x": 2}],
            "map": {"k": "v"},
        },
        f"{folder}/templates/map.yaml": TEMPLATE,
    }


def kustomization(folder, **fields):
    own = {"images": [{"name": "web", "newName": "registry/web", "newTag": "2"}]}
    return {
        f"{folder}/kustomization.yaml": {"resources": ["all.yaml"]} | own | fields,
        f"{folder}/all.yaml": [deployment(), config_map(a="b")],
    }


def parameters(**pairs):
    return [{"name": name, "value": value} for name, value in pairs.items()]


PLAIN = ("a.yaml", "b.yml", "x/c.yaml", "x/y/d.yaml", "x/y/test.yaml", ".dot/e.yaml", "UPPER.YAML")
FILES = {
    **chart("chart"),
    "chart/prod.yaml": {"a": "prod", "list": [{"y": 1}]},
    "chart/env/1.yaml": {"a": "one", "b": "one"},
    "chart/env/2.yaml": {"b": "two"},
    "chart/script.sh": "echo 1,2\n",
    "shared/values.yaml": {"b": "shared", "map": None},
    **chart("overridden"),
    "overridden/.argocd-source.yaml": {"helm": {"parameters": parameters(**{"a": "file", "list[0].x": "9"})}},
    **kustomization("base"),
    **kustomization("prefixed", namePrefix="own-", commonLabels={"team": "a"}, commonAnnotations={"x": "y"}),
    **kustomization("updated"),
    "updated/.argocd-source.yaml": {"kustomize": {"images": ["web:8"]}},
    "updated/.argocd-source-source-file-images.yaml": {"kustomize": {"images": ["web=new/web:9"]}},
    **kustomization("both"),
    **chart("both"),
    "part/kustomization.yaml": {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "configMapGenerator": [{"name": "part", "literals": ["a=b"]}],
    },
    **{f"plain/{name}": config_map(f"n{number}", file=name) for number, name in enumerate(PLAIN)},
    "plain/f.json": json.dumps(config_map("json", a="b")),
    "plain/skipped.yaml": "# +argocd:skip-file-rendering\n{{ not: yaml",
    **kustomization("nested/inner", namePrefix="unused-"),
    "mixed/map.yaml": config_map(a="b"),
    "mixed/values.yaml": {"replicas": 2},
    "code/main.jsonnet": JSONNET,
    "nothing/values.yaml": {"a": "beside"},
    "code/note.txt": "a note",
    "vendor/shared.libsonnet": "{map(name, data):: {apiVersion: 'v1', kind: 'ConfigMap', "
    "metadata: {name: name}, data: data}}",
    "escaping/main.jsonnet": "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'x'}, "
    "data: {x: importstr '../../missing.txt'}}",
}


def at(path, **tools):
    return {"repoURL": OWN, "targetRevision": "main", "path": path} | tools


def helm(**settings):
    return at("chart", helm=settings)


def kustomize(path="base", **settings):
    return at(path, kustomize=settings)


def directory(**settings):
    return at("plain", directory=settings)


def ref(name, url):
    return {"repoURL": url, "targetRevision": "main", "ref": name}


TYPES = {"n": "1", "f": "1.10", "z": "007", "t": "true", "b": "null", "c": "x,y", "l": "{1,b}", "e": ""}
SOURCES = {
    "chart": at("chart"),
    "chart-order": helm(
        valueFiles=["prod.yaml", "/shared/values.yaml"],
        values="{a: text, c: text}",
        parameters=parameters(c="set"),
    ),
    "chart-object": helm(values="{a: text, c: text}", valuesObject={"a": "object"}, releaseName="mine"),
    "chart-types": helm(parameters=[*parameters(**TYPES), {"name": "s", "value": "1", "forceString": True}]),
    "chart-paths": helm(
        valueFiles=["prod.yaml"],
        parameters=parameters(**{"list[1].x": "5", r"map.a\.b": "c", "q": r"a\,b=c"}),
    ),
    "chart-variables": helm(
        parameters=parameters(
            a="$ARGOCD_APP_NAME/${ARGOCD_APP_NAMESPACE}", b="$$x $NONE", c="$ARGOCD_APP_SOURCE_PATH"
        )
    ),
    "chart-missing": helm(valueFiles=["none.yaml", "prod.yaml"], ignoreMissingValueFiles=True),
    "ref-own": [helm(valueFiles=["$v/shared/values.yaml", "prod.yaml"]), ref("v", OWN)],
    "ref-other": [helm(valueFiles=["prod.yaml", "$v/values.yaml"], values="c: text"), ref("v", OTHER)],
    "sources": [at("base"), at("chart")],
    "source-file-parameters": at("overridden", helm={"parameters": parameters(a="app")}),
    "source-file-images": kustomize("updated", images=["web:7"]),
    "source-file-general": at("updated"),
    "tag": kustomize(images=["web:3"]),
    "name": kustomize(images=["web=other/web"]),
    "name-and-star": kustomize(images=["web=*:4"]),
    "star-tag": kustomize(images=["web=other/web:*"]),
    "digest": kustomize(images=[f"web=host:5000/web:1@sha256:{'a' * 64}"]),
    "new-name": kustomize(images=["registry/web:5"]),
    "names": kustomize("prefixed", namePrefix="a-", nameSuffix="-z", namespace="other"),
    "labels": kustomize(
        commonLabels={"app": "$ARGOCD_APP_NAME"}, commonAnnotations={"a": "$ARGOCD_APP_NAME"}
    ),
    "labels-forced": kustomize("prefixed", commonLabels={"team": "b"}, forceCommonLabels=True),
    "labels-alone": kustomize(commonLabels={"a": "b"}, labelWithoutSelector=True, labelIncludeTemplates=True),
    "annotations": kustomize(commonAnnotations={"a": "${ARGOCD_APP_NAME}"}, commonAnnotationsEnvsubst=True),
    "replicas": kustomize(replicas=[{"name": "web", "count": 0}], components=["../part"]),
    "patches": kustomize(
        patches=[{"target": {"kind": "ConfigMap"}, "patch": "- {op: add, path: /data/c, value: d}"}]
    ),
    "components-missing": kustomize(components=["../none", "../part"], ignoreMissingComponents=True),
    "source-of-values-alone": [helm(valueFiles=["$v/nothing/values.yaml"]), at("nothing", ref="v")],
    "both": at("both"),
    "both-as-chart": at("both", helm={"releaseName": "x"}),
    "plain": at("plain"),
    "mixed": at("mixed"),
    "nested-kustomization": at("nested", directory={"recurse": True}),
    "own-kustomization": at("prefixed", directory={"exclude": "kustomization.yaml"}),
    "recurse": directory(recurse=True),
    "include": directory(recurse=True, include="{a.yaml,x/*.yaml}"),
    "include-flat": directory(include="*.yaml"),
    "include-deep": directory(recurse=True, include="*/d.yaml"),
    "include-stars": directory(recurse=True, include="**/*.yaml"),
    "exclude": directory(recurse=True, exclude="{x/*t.yaml,b.yml,.dot}"),
    "exclude-folder": directory(recurse=True, include="*.y*ml", exclude="x/y/*"),
    "jsonnet": at(
        "code",
        directory={
            "jsonnet": {
                "libs": ["vendor"],
                "extVars": parameters(colour="red"),
                "tlas": [{"name": "size", "value": "2", "code": True}, *parameters(who="$ARGOCD_APP_NAME")],
            }
        },
    ),
}
REFUSED = {
    "import-from-outside": (at("escaping"), "no such file in the repository"),
    "values-missing": (helm(valueFiles=["none.yaml"]), "none.yaml"),
    "values-outside": (helm(valueFiles=["../../none.yaml"]), "none.yaml"),
}


@pytest.fixture(scope="module")
def argocd(corpus, tmp_path_factory):
    with running_argocd(corpus, tmp_path_factory.mktemp("argocd")) as running:
        running.start_server()
        yield running


@pytest.fixture(scope="module")
def repos(tmp_path_factory):
    own, other = (Repo(tmp_path_factory.mktemp(name)) for name in ("deploy", "values"))
    own.commit(FILES)
    other.commit({"values.yaml": {"a": "other", "c": "other"}})
    return own, other


def declared(name, source, own_url, other_url):
    body = application(name, **{"sources" if isinstance(source, list) else "source": source})
    return json.loads(json.dumps(body).replace(OWN, own_url).replace(OTHER, other_url))


def rendered(repos, name, source, folder):
    own, other = repos
    own.commit({"root/app.yaml": declared(name, source, own.url, OTHER)})
    found = read_tree(folder, {"repo": own.url, "path": "root"}, mirrors={OTHER: other.url})
    del found["root"]
    return list(found.values())


@pytest.mark.parametrize("name", SOURCES)
def test_an_application_has_the_objects_that_argo_cd_gives_it(name, argocd, repos, tmp_path):
    wanted = argocd.manifests(declared(name, SOURCES[name], *(each.url for each in repos)))
    objects = [body for each in rendered(repos, name, SOURCES[name], tmp_path) for body in each.objects]
    assert wanted
    assert by_identity(objects) == by_identity(wanted)


@pytest.mark.parametrize("name", REFUSED)
def test_an_application_that_argo_cd_refuses_is_stopped(name, argocd, repos, tmp_path):
    source, words = REFUSED[name]
    with pytest.raises(Refused):
        argocd.manifests(declared(name, source, *(each.url for each in repos)))
    [found] = rendered(repos, name, source, tmp_path)
    assert words in found.problems[0]
