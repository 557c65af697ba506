"""Runs the manual's command lines on the sandbox, in a repository that holds the demo's app as "shop".

Namespaces, URLs and revisions are replaced. A line that needs anything else is left to test_pages.py,
and the walks to test_walks.py.
"""

import shutil
from pathlib import Path

from tests.cli.calling import call, tenant_of
from tests.docs import manual
from tests.support.waiting import eventually

# With no differences, no hold and a healthy app, these are the right exit codes.
EXITS = {
    **dict.fromkeys(["sync", "render", "check", "install", "history", "wait", "trigger"], (0,)),
    **dict.fromkeys(["suspend", "resume", "rollback"], (0,)),
    **dict.fromkeys(["diff", "status", "health"], (0, 1)),
    **dict.fromkeys(["approve", "uninstall"], (1,)),
}
NEVER_END_OR_NAME_A_CLUSTER = {"--watch", "-w", "--kubeconfig", "--context"}


def kustomization(base):
    return {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [base]}


def localised(arguments, repo, namespace, commit):
    """None if the line names something that is not here."""
    command, *words = arguments
    if command not in EXITS or NEVER_END_OR_NAME_A_CLUSTER & set(words):
        return None
    if command == "install":  # It only prints.
        return arguments
    line = [command]
    for option, word in zip(arguments, words, strict=False):
        if option in ("-n", "--namespace", "--state-namespace"):
            word = namespace
        elif option in ("--revision", "--to", "--ref"):
            word = commit
        elif option == "--from" and ":" in word:
            word = repo.url
        elif option in ("--from", "--path", "--values", "-c", "--config"):
            if word != "-" and not (Path(word).exists() and Path(word).resolve().is_relative_to(repo.path)):
                return None
        elif option == command and not word.startswith("-") and (word != "shop" or command == "health"):
            return None
        line.append(word)
    if "--from" in line and "--path" not in line and line[line.index("--from") + 1] in (repo.url, "."):
        return None
    return line


def test_the_manuals_commands_work_on_the_demos_app(project, cluster, repo, monkeypatch):
    tenant = tenant_of(cluster, project.namespace)
    shutil.copytree(manual.ROOT / "manifests", repo.path / "manifests")
    files = {
        "shop/kustomization.yaml": kustomization("../manifests/overlays/production"),
        "shop/prod/kustomization.yaml": kustomization("../../manifests/overlays/production"),
    }
    first = repo.commit(files)
    project.configure("shop", interval="1s")
    shutil.copy(project.config, repo.path / "gitsync.yaml")
    monkeypatch.chdir(repo.path)
    piped = call("render", "--from", "manifests/overlays/staging").out
    assert "kind: Deployment" in piped

    def until_healthy(commit):
        assert call("wait", "shop", "--revision", commit, "--timeout", "1m", kubeconfig=tenant).code == 0

    ran, faults = set(), []
    with project.daemon():
        eventually(lambda: project.record("shop"))
        until_healthy(first)
        until_healthy(commit := repo.commit({"manifests/base/index.html": "Now open\n"}))
        pages = (page for page in manual.PAGES if page not in manual.WALKS)
        shown = {tuple(each): page.name for page in pages for each in manual.shown_commands(page)}
        for arguments, page in shown.items():
            # An app with no configuration gets a namespace to itself.
            namespace = cluster.new_namespace() if "--from" in arguments else project.namespace
            if not (line := localised(arguments, repo, namespace, commit)):
                continue
            kubeconfig = tenant if namespace == project.namespace else tenant_of(cluster, namespace)
            result = call(*line, kubeconfig=kubeconfig, stdin=piped)
            if result.code not in EXITS[line[0]] or "unexpected" in result.err:
                faults.append(f"{page}: gitsync {' '.join(arguments)}: exit {result.code}: {result.err}")
            if line[0] in ("suspend", "rollback"):
                assert call("resume", "shop", kubeconfig=tenant).code == 0
                until_healthy(commit)
            ran.add(line[0])
    assert not faults, "\n".join(faults)
    assert ran >= EXITS.keys() - {"rollback", "uninstall"}
