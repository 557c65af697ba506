"""Argo CD's own API server judges the Applications that a set makes."""

import json
import re
import shutil

import pytest

from gitsync.model.yamltext import load_documents
from gitsync.render.sops import scalars
from tests.support.argocd import OWN_CLUSTER, Refused, resource, running_argocd
from tests.support.declared_apps import read_tree
from tests.support.repo import Repo

URL = "https://git.example.com/deploy"
CLUSTERS = {"eu-1": {"env": "prod", "region": "eu"}, "us-1": {"env": "staging"}}
EXAMPLES = "applicationset/examples"
FILES = {
    "apps/Web_Shop/x.txt": "",
    "apps/db/inner/x.txt": "",
    "apps/old/x.txt": "",
    "apps/.hidden/x.txt": "",
    "envs/config.yaml": "name: top",
    "envs/dev/config.yaml": "{name: dev, big: 12345678, part: 1.50, ok: yes, none: null, "
    "a: {b: [x, {c: z}]}}",
    "envs/prod/eu/config.yaml": "{name: prod, path: own}",
    "lists/all.json": '[{"name": "one"}, {"name": "two"}]',
    "lists/empty.yaml": "",
    "lists/apps.yaml": "key: {parts: [{name: a, size: 1}, {name: b, size: 2}]}",
}


def listed(*elements, **more):
    return {"list": {"elements": list(elements)} | more}


def git(key, *paths, **more):
    items = [{"path": each.lstrip("!"), "exclude": each[0] == "!"} for each in paths]
    return {"git": {"repoURL": URL, "revision": "HEAD", key: items} | more}


def matrix(*generators):
    return {"matrix": {"generators": list(generators)}}


def merge(keys, *generators):
    return {"merge": {"mergeKeys": keys.split(), "generators": list(generators)}}


def plain(generator, name, *texts, **spec):
    source = {"repoURL": URL, "path": "nothing", "helm": {"valuesObject": {"kept": 1, "gone": 2}}}
    template = {
        "metadata": {"name": name, "annotations": {f"text{n}": text for n, text in enumerate(texts)}},
        "spec": {"project": "default", "source": source, "destination": {"server": OWN_CLUSTER}},
    }
    return {"generators": [generator], "template": template} | spec


def go(*arguments, **spec):
    return plain(*arguments, goTemplate=True, **spec)


def strict(*arguments, **spec):
    return go(*arguments, goTemplateOptions=["missingkey=error"], **spec)


ONE, TWO = listed({"name": "a"}), listed({"name": "a", "env": "dev"}, {"name": "b", "env": "prod"})
PATCH = """
metadata: {labels: {env: {{ .env }} }}
spec:
  project: other
  source: {helm: {valuesObject: {gone: null}, valueFiles: [{{ .env }}.yaml]}}
  {{- if eq .env "dev" }}
  syncPolicy: {automated: {}}
  {{- end }}
"""
SLUGS = ["Feat/A_b c--d.e", "it's R&D @ home", "Ünïcode straße", "one-two-three-four", "_x_", "a" * 70]
SETS = {
    "unknown-stays": plain(listed({"name": "a", "values": {"x": "y"}}), "{{ name }}", "{{values.x}} {{no}}"),
    "upper-case": plain(listed({"name": "Shop"}), "{{name}}"),
    "odd-text": plain(listed({"name": "a", "x": 'q"\\\n{{name}}'}), "{{name}}", "{{x}}", "{ {{name}}}"),
    "folders": plain(
        git("directories", "!apps/old", "apps/*", values={"v": "{{path.basename}}!"}),
        "{{path.basenameNormalized}}",
        "{{path}} {{path[0]}} {{path[1]}} {{path.basename}} {{values.v}}",
    ),
    "folders-go": go(
        git("directories", "apps/**", "*/*/inner", pathParamPrefix="p", values={"v": "{{.p.path.path}}"}),
        "{{.p.path.basenameNormalized}}",
        "{{toJson .}}",
    ),
    "folders-prefix": plain(
        git("directories", "apps/d?", pathParamPrefix="p"), "x", "{{p.path}} {{p.path[1]}}"
    ),
    "folders-unmatched": plain(
        git("directories", "./apps/*", "envs/*/", "{envs,lists}", "apps/db", "."), "{{path.basename}}"
    ),
    "files": plain(
        git("files", "envs/**/config.yaml"),
        "{{name}}",
        "{{path}} {{path.filename}} {{path.filenameNormalized}} {{path[1]}}",
        "{{big}} {{part}} {{ok}} {{none}} {{a.b.0}} {{a.b.1.c}}",
    ),
    "files-go": go(git("files", "envs/*.yaml"), "{{.name}}", "{{toJson .}}", "{{.big}} {{.part}} {{.none}}"),
    "files-excluded": go(git("files", "envs/*/config.yaml", "!envs/*/eu/*"), "{{.name}}"),
    "files-excluded-deep": go(git("files", "envs/*.yaml", "!*/dev/*", "!envs/p*"), "{{.name}}"),
    "files-of-folder": go(git("files", "envs/prod", "./envs/dev/config.yaml"), "{{.name}}", "{{.path.path}}"),
    "files-list": go(git("files", "lists/all.json"), "{{.name}}", "{{toJson .}}"),
    "files-empty": go(git("files", "lists/empty.yaml"), "x", "{{toJson .}}"),
    "clusters": plain(
        {"clusters": {"values": {"v": "{{name}}-{{metadata.labels.env}}"}}},
        "{{nameNormalized}}",
        "{{server}} {{values.v}} {{project}}",
    ),
    "clusters-go": go(
        {"clusters": {"selector": {"matchExpressions": [{"key": "env", "operator": "Exists"}]}}},
        "{{.name}}",
        '{{toJson .}} {{.metadata.labels.region}} [{{index .metadata.labels "region"}}]',
    ),
    "clusters-flat": go(
        {"clusters": {"flatList": True, "selector": {"matchLabels": {"env": "prod"}}, "values": {"a": "b"}}},
        "all",
        "{{toJson .}}",
    ),
    "selector": go(TWO | {"selector": {"matchLabels": {"env": "dev"}}}, "{{.name}}"),
    "selector-nested": go(
        git("files", "envs/*.yaml")
        | {"selector": {"matchExpressions": [{"key": "ok", "operator": "NotIn", "values": ["true"]}]}},
        "{{.name}}",
    ),
    "patch": go(TWO, "{{.name}}", templatePatch=PATCH),
    "patch-empty": go(TWO, "{{.name}}", templatePatch="{{ if false }}spec: {}{{ end }}"),
    "own-template": go(
        listed(
            {"name": "a"},
            template={"metadata": {}, "spec": {"project": "", "destination": {"namespace": "n"}}},
        ),
        "{{.name}}",
    ),
    "matrix-first-wins": go(
        matrix(listed({"name": "a", "m": {"x": 1}, "e": ""}), listed({"name": "b", "m": {"y": 2}, "e": "f"})),
        "{{.name}}",
        "{{toJson .}}",
    ),
    "matrix-chained": go(matrix(TWO, git("files", "envs/{{.env}}/*.yaml")), "{{.name}}", "{{toJson .}}"),
    "matrix-values": plain(
        matrix(ONE, git("directories", "apps/db", values={"v": "{{path}}!"})), "x", "{{values.v}}"
    ),
    "matrix-values-go": go(
        matrix(ONE, git("directories", "apps/db", values={"v": "{{.path.path}}!"})), "x", "{{.values.v}}"
    ),
    "matrix-values-shadowed": go(
        matrix(ONE, {"clusters": {"values": {"v": "{{.name}}"}}}), "{{.server | normalize}}", "{{.values.v}}"
    ),
    "matrix-selects": go(
        matrix(TWO, {"clusters": {"selector": {"matchLabels": {"env": "{{.env}}"}}}}),
        "{{.name}}",
        "{{.server}}",
    ),
    "elements-yaml": go(
        matrix(git("files", "lists/apps.yaml"), listed(elementsYaml="{{ .key.parts | toJson }}")),
        "{{.name}}",
        "{{.size}}",
    ),
    "merge": go(
        merge("name", TWO, listed({"name": "b", "env": "", "m": {"x": 1}}, {"name": "c"})),
        "{{.name}}",
        "{{toJson .}}",
    ),
    "merge-in-matrix": plain(
        matrix(merge("name", TWO, listed({"name": "b", "env": "qa"})), git("directories", "apps/db")),
        "{{name}}-{{env}}-{{path.basename}}",
    ),
    "matrix-in-merge": go(
        merge("name", matrix(TWO | {"selector": {"matchLabels": {"env": "dev"}}}, listed({"x": "1"})), ONE),
        "{{.name}}",
        "{{toJson .}}",
    ),
    "functions": go(
        listed(*({"name": f"n{number}", "t": text} for number, text in enumerate(SLUGS))),
        "{{.name}}",
        "{{normalize .t}}",
        "{{slugify .t}}",
        "{{.t | slugify 9}}",
        "{{slugify 9 false .t}}",
        "{{toYaml .}} {{(fromYaml `a: b`).a}} {{fromYamlArray `[1]`}}",
    ),
    "missing": go(
        ONE,
        "x",
        "{{.no}}",
        "{{.no.deeper}}",
        '{{default "d" $.no.deeper.still}}',
        "{{if .no.x}}y{{end}}",
        "{{.5}}",
    ),
    "missing-strict": strict(
        ONE, "{{$.name}}", '{{dig "no" "d" .}} {{index . "no"}} {{hasKey . "no"}} {{(semver "1.2.3").Minor}}'
    ),
}
REFUSED = {
    "missing": (strict(ONE, "x", "{{.no}}"), "not set"),
    "missing-in-condition": (strict(ONE, "x", "{{if .no}}y{{end}}"), "not set"),
    "missing-with-default": (strict(ONE, "x", '{{.no | default "d"}}'), "not set"),
    "syntax": (go(ONE, "x", "{{name}}"), "template fails"),
    "clash": (plain(matrix(ONE, listed({"name": "b"})), "x"), "differ"),
    "three": (plain(matrix(ONE, ONE, ONE), "x"), "exactly two"),
    "same-keys": (plain(merge("no", TWO, TWO), "x"), "same mergeKeys"),
}


@pytest.fixture(scope="module")
def argocd(corpus, tmp_path_factory):
    with running_argocd(corpus, tmp_path_factory.mktemp("argocd")) as running:
        for name, labels in CLUSTERS.items():
            running.register(name, f"https://{name}.invalid", labels)
        running.start_server()
        yield running


@pytest.fixture(scope="module")
def deploy(corpus, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("deploy"))
    shutil.copytree(corpus / "argocd-applicationsets" / EXAMPLES, repo.path / EXAMPLES)
    repo.commit(FILES)
    return repo


def in_repository(repo, spec):
    text = re.sub(rf"{URL}|https://github.com/argoproj/[\w.-]+", repo.url, json.dumps(spec))
    return resource("ApplicationSet", "set", json.loads(text))


def generated(repo, application_set, folder):
    repo.commit({"root/set.yaml": application_set})
    clusters = [
        {"name": name, "labels": each, "kubeconfig": f"/no/{name}"} for name, each in CLUSTERS.items()
    ]
    found = read_tree(folder, {"repo": repo.url, "path": "root"}, offline=True, clusters=clusters)
    assert not found.pop("root").problems
    return list(found.values())


def essence(bodies):
    def stated(value):
        if not isinstance(value, dict):
            return list(map(stated, value)) if isinstance(value, list) else value
        items = {key: stated(each) for key, each in value.items()}
        items |= {"automated": "on"} if items.get("automated") == {} else {}
        return {key: each for key, each in items.items() if each not in ("", [], {}, False)}

    keys = ("namespace", "labels", "annotations")
    return {
        (each["metadata"]["name"], path): value
        for each in bodies
        for path, value in scalars(
            stated({key: each["metadata"].get(key, {}) for key in keys} | each["spec"])
        )
    }


def assert_same(argocd, repo, spec, folder):
    wanted = argocd.generate(application_set := in_repository(repo, spec))
    found = generated(repo, application_set, folder)
    assert not (problems := [each.problems for each in found if not each.made_by]), str(problems)
    assert essence(each.declaration for each in found) == essence(wanted)
    return len(wanted)


@pytest.mark.parametrize("name", SETS)
def test_a_set_makes_the_applications_that_argo_cd_makes(name, argocd, deploy, tmp_path):
    assert assert_same(argocd, deploy, SETS[name], tmp_path)


@pytest.mark.parametrize("name", REFUSED)
def test_a_set_that_argo_cd_refuses_makes_nothing(name, argocd, deploy, tmp_path):
    spec, words = REFUSED[name]
    with pytest.raises(Refused):
        argocd.generate(application_set := in_repository(deploy, spec))
    [found] = generated(deploy, application_set, tmp_path)
    assert words in found.problems[0]


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("cluster/*", 6),
        ("git-generator-*/**/*", 14),
        ("list-generator/*", 4),
        ("matrix/*", 36),
        ("merge/*", 18),
        ("template-override/*", 2),
        ("applications-sync-policies/create-update", 2),
        ("design-doc/[alt]*", 16),  # The others name repositories that do not exist, or repeat a name.
    ],
)
def test_argo_cds_own_examples(pattern, count, argocd, deploy, tmp_path):
    files = sorted((deploy.path / EXAMPLES).glob(f"{pattern}.yaml"))
    files = [each for each in files if not each.name.startswith("list-and-list.")]  # Argo CD refuses it.
    texts = [text for each in files if b"kind: ApplicationSet" in (text := each.read_bytes())]
    specs = [load_documents(text, "")[0].value["spec"] for text in texts]
    for spec in specs:  # The API server, unlike the controller, wants a project that exists.
        spec["template"]["spec"]["project"] = "default"
    assert sum(assert_same(argocd, deploy, spec, tmp_path) for spec in specs) == count


def many(key, count=1000, **more):
    return listed(*({key: str(number)} | more for number in range(count)))


EXPLOSIONS = {
    "apps": (go(matrix(matrix(many("a"), many("b")), matrix(many("c"), many("d"))), "{{.a}}"), "5,000 App"),
    "steps": (
        plain(matrix(many("a", 300), matrix(many("b", 300, c="{{a}}"), listed())), "x"),
        "50,000 steps",
    ),
    "text": (plain(listed({"a": "x" * 100_000}), "x", "{{a}}" * 100_000), "16 MiB"),
    "text-go": (go(ONE, "x", *['{{repeat 1000000 "x"}}'] * 100), "16 MiB"),
}


@pytest.mark.parametrize("name", EXPLOSIONS)
def test_a_set_that_explodes_is_refused(name, repo, tmp_path):
    spec, words = EXPLOSIONS[name]
    [found] = generated(repo, in_repository(repo, spec), tmp_path)
    assert words in found.problems[0]
