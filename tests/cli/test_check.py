from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import call
from tests.support.waiting import eventually


def lines_of(level, result):
    return [each for each in result.out.splitlines() if each.startswith(f"{level}: ")]


def test_the_namespace_only_installation_passes_and_hears_what_degrades(project, cluster, namespace):
    install = ("install", "--repo", "https://git.example.com/r.git", "--image", "gitsync", "-n", namespace)
    objects = call(*install, "--namespace-only").out
    kubeconfig = cluster.kubeconfig_for(namespace, "gitsync")

    before = call("check", "-c", project.config, kubeconfig=kubeconfig)
    assert (before.code, len(lines_of("problem", before))) == (1, 3)
    assert f"not allowed to write in namespace {namespace}, so app app cannot sync" in before.out

    cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=objects)
    eventually(lambda: call("check", "-c", project.config, "--strict", kubeconfig=kubeconfig).code == 0)
    notes = "\n".join(lines_of("note", call("check", "-c", project.config, kubeconfig=kubeconfig)))
    for missing in ("customresourcedefinitions", "storageclasses", "cluster-scoped objects"):
        assert missing in notes
    assert lines_of("note", call("check", "-c", project.config, kubeconfig=cluster.kubeconfig)) == []


def test_without_a_cluster_the_file_is_still_checked_and_strict_minds_a_missing_secret(tmp_path):
    app = {
        "name": "shop",
        "repo": "https://git.example.com/r.git",
        "auth": {"token": {"env": "NO_SUCH_TOKEN"}},
    }
    (config := tmp_path / "gitsync.yaml").write_text(dump_yaml({"apps": [app]}))
    result = call("check", "-c", config)
    assert (result.code, "rights were not checked" in result.out) == (0, True)
    assert ["NO_SUCH_TOKEN" in each for each in lines_of("warning", result)] == [True]
    assert call("check", "-c", config, "--strict").code == 1


def test_a_mistyped_key_exits_2_with_its_line_and_the_nearest_key(tmp_path):
    (config := tmp_path / "gitsync.yaml").write_text("apps:\n- name: a\n  repo: .\n  intervall: 1m\n")
    result = call("check", "-c", config)
    [line] = result.err.splitlines()
    assert (result.code, f"{config}:4" in line, "interval" in line.replace("intervall", "")) == (
        2,
        True,
        True,
    )


def test_a_bad_health_rule_exits_2_and_names_its_app(tmp_path):
    app = {"name": "shop", "repo": ".", "healthChecks": [{"readyWhen": "status.members = 3"}]}
    (config := tmp_path / "gitsync.yaml").write_text(dump_yaml({"apps": [app]}))
    result = call("check", "-c", config)
    assert result.code == 2
    assert "healthChecks of app shop: The ready-when rule `status.members = 3` is not valid CEL" in result.err
