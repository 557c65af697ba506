"""Whatever stops a command is told in one line, with the promised exit code."""

import socket

import pytest

from gitsync.cli.main import COMMANDS
from gitsync.sandbox.folder import kubeconfig_text
from tests.cli.calling import call
from tests.support.manifests import config_map


def one_line(result, code, *words):
    [line] = result.err.splitlines()
    assert (result.code, line.startswith("error: ")) == (code, True), line
    assert [word for word in words if word not in line] == [], line


@pytest.fixture
def source(repo):
    repo.commit({"pages.yaml": config_map("pages")})
    return ("--from", repo.path)


def test_an_unknown_app(cli, project):
    project.synced(config_map("pages"))
    for command in ("status", "history", "suspend"):
        one_line(cli(command, "apps"), 2, "no app named apps", "Did you mean app?")
    for command in ("sync", "diff", "render"):
        one_line(cli(command, "apps", "-c", project.config), 2, "apps")


def test_a_missing_kubeconfig(source, tmp_path):
    for command in (("status",), ("history", "shop"), ("sync", *source), ("diff", *source)):
        one_line(
            call(*command, "--kubeconfig", tmp_path / "absent"), 2, str(tmp_path / "absent"), "KUBECONFIG"
        )


def test_an_unreachable_cluster(source, sandbox, project, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (kubeconfig := tmp_path / "dead").write_text(
            kubeconfig_text(server, sandbox.ca_file, "token", "shop")
        )
        for command in (("status",), ("sync", *source), ("diff", *source), ("check", "-c", project.config)):
            one_line(call(*command, "--kubeconfig", kubeconfig), 2, server, "connection refused")


def test_a_denied_request(source, cluster, namespace):
    nobody = cluster.kubeconfig_for(namespace, "nobody")
    for command, code in ((("status",), 1), (("sync", *source), 1), (("diff", *source), 2)):
        one_line(call(*command, kubeconfig=nobody), code, "not allowed", "configmaps", namespace)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("staus", "Did you mean 'status'?"),
        ("sync", "--from DIRECTORY"),
        ("sync --from . --timout 1m", "--timeout"),
        ("sync --from . --timeout soon", "soon"),
        ("sync --from . -c a.yaml", "exclude each other"),
        ("sync --from -", "--name"),
        ("sync --from absent", "no directory, file or Git URL"),
        ("sync --from . --path ../up", "--path"),
        ("sync --from . -n Not_A_Name", "not a namespace's name"),
        ("sync shop --from .", "--name shop"),
        ("sync -c a.yaml --ref topic", "gitsync diff --ref"),
        ("sync -c absent.yaml", "absent.yaml"),
        ("sync --from - --name shop --watch", "directory"),
        ("diff --from . -o yaml", "markdown"),
        ("wait shop --revision main", "not a commit's SHA"),
    ],
)
def test_a_wrong_call(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one_line(call(*arguments.split()), 2, words)


def test_every_command_is_listed_with_a_whole_summary_and_has_help():
    listing = call("--help").out.partition("Commands:")[2]
    assert "..." not in listing
    for name in COMMANDS:
        assert (f"\n  {name} " in listing, call(name, "--help").code) == (True, 0)
