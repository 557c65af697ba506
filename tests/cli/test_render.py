import base64
import shutil

import yaml

from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import call
from tests.support.manifests import config_map, secret


def test_yaml_and_json_hold_the_same_unmarked_objects_and_need_no_cluster(repo):
    repo.commit({"all.yaml": [config_map("pages"), secret("login", {"password": "a-canary-value"})]})
    repo.commit({"values.yaml": "replicas: 3\n"})
    text, data = (call("render", "--from", repo.url, "-o", form) for form in ("yaml", "json"))

    assert (text.code, data.code) == (0, 0)
    assert data.json == {"apiVersion": "v1", "kind": "List", "items": list(yaml.safe_load_all(text.out))}
    assert [each["kind"] for each in data.json["items"]] == ["ConfigMap", "Secret"]
    assert data.json["items"][0] == config_map("pages")
    for leak in ("a-canary-value", base64.b64encode(b"a-canary-value").decode()):
        assert leak not in text.out
    assert (text.err.startswith("note: "), "values.yaml" in text.err) == (True, True)


def test_ref_chooses_the_commit(repo):
    first = repo.commit({"a.yaml": config_map("first")})
    repo.commit({"a.yaml": config_map("second")})
    for source in (repo.url, repo.path):
        assert call("render", "--from", source, "--ref", first).out == dump_yaml(config_map("first"))


def test_an_overlay_reaches_its_base_inside_a_checkout_and_nothing_outside_one(repo, tmp_path):
    files = {
        "base/kustomization.yaml": "resources: [a.yaml]",
        "base/a.yaml": config_map("pages"),
        "overlay/kustomization.yaml": "resources: [../base]",
    }
    first = repo.commit(files)
    repo.commit({"base/a.yaml": config_map("later")})
    assert "name: later" in call("render", "--from", repo.path / "overlay").out
    assert "name: pages" in call("render", "--from", repo.path / "base", "--ref", first).out

    loose = shutil.copytree(repo.path, tmp_path / "loose", ignore=shutil.ignore_patterns(".git"))
    refused = call("render", "--from", loose / "overlay")
    assert (refused.code, "../base leaves" in refused.err) == (1, True)


def test_values_reach_a_chart(repo):
    template = dump_yaml(config_map("NAME")).replace("NAME", "{{ .Values.name }}")
    chart = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
    repo.commit({"Chart.yaml": chart, "templates/a.yaml": template, "prod.yaml": {"name": "chosen"}})
    result = call("render", "--from", repo.path, "--values", "prod.yaml", "-o", "json")
    assert result.json["items"][0]["metadata"]["name"] == "chosen"


def test_a_bad_file_exits_1_with_its_line_and_prints_no_object(repo):
    repo.commit({"good.yaml": config_map("pages"), "bad.yaml": "apiVersion: v1\n\tkind: ConfigMap\n"})
    result = call("render", "--from", repo.path)
    assert (result.code, result.out, result.err.startswith("error: bad.yaml:2: ")) == (1, "", True)
