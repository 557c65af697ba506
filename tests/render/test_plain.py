import json

import pytest

from tests.render.helpers import Link, chart, config_map, deployment, encoded, kubectl_reads, secret
from tests.support.cli import gitsync

CLEAN = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: héllo 😀
  script: |
    one
    two
"""
BODY = config_map(greeting="héllo 😀", script="one\ntwo\n")
UNTYPED = {"metadata": BODY["metadata"], "data": BODY["data"]}
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "BOM": "\ufeff" + CLEAN,
    "BOM after cat": "# first\n---\n\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "empty documents": f"---\n# nothing\n---\n\n--- # here\n{CLEAN}...\n---\n",
    "directive": "%YAML 1.1\n---\n" + CLEAN,
    "anchors": CLEAN.replace("  greeting: héllo 😀", "  <<: &shared {greeting: héllo 😀}"),
    "JSON with tabs": json.dumps(BODY, indent="\t"),
    "JSON with a BOM": "\ufeff" + json.dumps(BODY),
    "JSON in UTF-16": json.dumps(BODY).encode("utf-16"),
    "JSON array": json.dumps([BODY]),
    "List": {"apiVersion": "v1", "kind": "List", "items": [BODY]},
    "ConfigMapList": {"apiVersion": "v1", "kind": "ConfigMapList", "items": [UNTYPED]},
    "null stamp": CLEAN.replace("metadata:", "metadata:\n  creationTimestamp: null\n  labels:"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
async def test_a_file_as_people_save_it_gives_the_clean_objects(project, content):
    assert await project.bodies({"map.yaml": content}) == [BODY]


async def test_the_clean_file_is_what_kubectl_reads(project):
    assert await project.bodies({"map.yaml": CLEAN}) == kubectl_reads(CLEAN.encode())


async def test_what_a_cluster_added_is_taken_off(project):
    saved = deployment() | {"status": {"replicas": 1}}
    saved["metadata"] |= {"uid": "1", "resourceVersion": "2", "generation": 3, "managedFields": [{}]}
    saved["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    saved["spec"]["template"]["metadata"]["creationTimestamp"] = None
    assert await project.bodies({"web.yaml": saved}) == [deployment()]


async def test_which_files_count(project):
    files = {"a.yml": config_map("a"), "b.YAML": config_map("b"), "c.json": json.dumps(config_map("c"))}
    files |= {"my café/d e.yaml": config_map("d"), "empty.yaml": "", "values.yaml": {"replicas": 2}}
    files |= dict.fromkeys([".github/ci.yaml", "._a.yml", "a.yml.bak", "README.md", ".sops.yaml"], "{ broken")
    render = await project.render(files)
    assert [str(m.origin) for m in render.manifests] == [
        "a.yml:1",
        "b.YAML:1",
        "c.json:1",
        "my café/d e.yaml:1",
    ]
    assert render.notices == ("values.yaml:1: skipped, as it has neither apiVersion nor kind",)
    assert await project.names(include=["*.y*ml"], exclude=["my café/"]) == ["a"]
    assert await project.names(path="b.YAML") == ["b"]
    assert (await project.render(include=["*.txt"])).notices == ("`include` matches no file",)


async def test_a_subfolder_is_rendered_by_what_it_holds(project):
    files = {"built/kustomization.yaml": {"resources": ["map.yaml"], "namePrefix": "built-"}}
    files |= {"built/map.yaml": config_map(), "plain.yaml": config_map("plain"), **chart("charted")}
    files |= {"part/kustomization.yaml": {"kind": "Component"}, **chart("shared", type="library")}
    assert await project.names(files) == ["built-settings", "charted", "plain"]


HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
MISTAKES = [
    ("apiVersion: v1\nmetadata: {name: a}\n", "1: kind is missing. Add it"),
    ("kind: Pod\napiversion: v1\nmetadata: {name: a}\n", "2: apiversion is misspelt. Write apiVersion."),
    ("apiVersion: v1\nkind: Pod\nmetadata:\nname: a\n", "3: metadata.name is missing"),
    (HEAD.replace("Map", "Map."), "2: kind 'ConfigMap.' is not valid. Write it like"),
    (f"```yaml\n{HEAD}```\n", "1: this is a Markdown code fence"),
    (HEAD.replace("Version: ", "Version:\xa0"), "1: this line has a no-break space"),
    (HEAD.replace("  ", "\xa0\xa0"), "4: this line has a no-break space"),
    ("apiVersion:v1\n", "1: this is not a Kubernetes object"),
    (HEAD + "<<<<<<< HEAD\ndata: {}\n=======\n>>>>>>> b\n", "5: a merge conflict was never resolved"),
    (HEAD + "data:\n\ta: b\n", "6: this line is indented with a tab. Indent with spaces."),
    (HEAD + 'data:\n  a: "b\n  c: d\n', "6: this is not valid YAML (found unexpected end of stream). Close"),
    (HEAD + "data:\n  a: {{ .Values.a }}\n", "6: a key here is null, a list or a map, not a name. A value"),
    (
        HEAD + "  labels:\n    v: 1.0\n",
        "6: ConfigMap a: metadata.labels.v is a number, and must be text. Put",
    ),
    (HEAD + "  labels:\n  - v: a\n", "5: ConfigMap a: metadata.labels is a list, not a map"),
    (HEAD.replace("name: a", "name: ../b"), "4: metadata.name '../b' cannot be a name"),
    (HEAD.replace("name:", "generateName:"), "4: metadata.generateName would make a new object on every"),
    ((HEAD + "# café\n").encode("cp1252"), "5: it is not UTF-8 text"),
    ("version https://git-lfs.github.com/spec/v1\nsize 5\n", "1: this is a Git LFS pointer"),
    (HEAD + "---\n" + HEAD, "6: ConfigMap a: it is also defined at bad.yaml:1. Delete or rename"),
]


@pytest.mark.parametrize(("content", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
async def test_a_mistake_gets_its_line_and_a_fix(project, content, message):
    assert (await project.error({"bad.yaml": content})).startswith(f"bad.yaml:{message}")


async def test_all_mistakes_are_reported_together(project):
    named = config_map() | {"metadata": {"name": "settings", "namespace": "shop"}}
    files = {"a.json": '{"kind": "Pod",\n"a" "b"}', "b.yaml": config_map(), "c.yaml": named}
    files |= {"d/kustomization.yaml": {"resources": ["gone.yaml"]}}
    lines = sorted((await project.error(files, namespace="shop")).splitlines())
    assert [line.split(": ")[0] for line in lines] == ["a.json:2", "c.yaml:1", "d/kustomization.yaml:2"]


async def test_a_missing_path_is_an_error_with_a_suggestion(project):
    message = await project.error({"apps/shop/map.yaml": config_map()}, path="apps/shp")
    assert message == "the path apps/shp does not exist in this revision. Did you mean apps/shop?"


async def test_a_field_is_found_in_its_file(project):
    listed = {"apiVersion": "v1", "kind": "List", "items": [config_map(), deployment()]}
    web = (await project.render({"all.yaml": [config_map("first"), listed]})).manifests[2]
    lines = (project.path / "all.yaml").read_text().splitlines()
    place = web.locate(("spec", "template", "spec", "containers", 0, "image"))
    assert lines[place.line - 1].strip() == "image: web:1"
    assert lines[web.locate(("spec", "paused")).line - 1].strip() == "spec:"


async def test_links_inside_the_repository_work_and_count_once(project):
    files = {"shared/a.yaml": config_map("a"), "more/b.yaml": config_map("b"), "app/c.yaml": config_map("c")}
    files |= {"app/a.yaml": Link("../shared/a.yaml"), "app/b": Link("../more"), "app/d.yaml": Link("c.yaml")}
    assert await project.names(files | {"current": Link("app")}, path="current") == ["a", "b", "c"]


@pytest.mark.parametrize(
    "content",
    [
        encoded(secret(pin=918273645)),
        encoded(secret()).replace(b"{}", b"\n  pin: 918273645: x"),
        encoded(secret()).replace(b"{}", b'{pin: "918273645}'),
        encoded(secret()).replace(b"{}", b"{pin: *918273645}"),
        encoded(secret()).replace(b"{}", b"{pin: !!bool 918273645}"),
        encoded(secret()).replace(b"stringData: {}", b"data: {pin: 918273645!}"),
    ],
)
async def test_a_broken_secret_is_not_quoted(project, content):
    message = await project.error({"secret.yaml": content})
    assert message.startswith("secret.yaml:") and "918273645" not in message


def test_the_command_masks_secrets_and_fails_without_a_traceback(repo):
    repo.commit(
        {"good/all.yaml": encoded([secret(pin="1234"), config_map(on="y")]), "bad/a.yaml": "kind: Pod\n"}
    )
    good = gitsync("render", "--from", repo.url, "--path", "good")
    assert kubectl_reads(good.out.encode()) == [secret(pin="***"), config_map(on="y")]
    bad = gitsync("render", "--from", repo.url, "--path", "bad")
    assert (bad.code, bad.out) == (1, "")
    assert "bad/a.yaml:1: apiVersion is missing" in bad.err and "Traceback" not in bad.err
