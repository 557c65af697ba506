"""Flux's resources are translated by a real tree of apps, and the result runs. No cluster is needed."""

import asyncio
import subprocess

import pytest

from gitsync.cli.no_cluster import without_cluster
from gitsync.config.load import load_settings
from gitsync.engine.setup import Setup
from gitsync.images.memory import InCache
from gitsync.images.survey import groups_of
from gitsync.images.updater import Context, Updater
from gitsync.source.mirrors import Mirrors
from gitsync.tools.install import ensure_program
from tests.cli.calling import call
from tests.images import flux
from tests.images.helpers import FILE
from tests.support.sshd import Sshd, new_key

NS = "flux-system"


@pytest.fixture
def declare(shop):
    """Commits the four resources, or those given in their place. Gives the updates and the notes."""

    def declare(*others, root=None, **given):
        usual = {
            "source": flux.git_repository(NS, shop.repo.url),
            "repository": flux.image_repository(NS, shop.image),
            "policy": flux.policy(NS),
            "automation": flux.automation(NS),
        }
        files = {f"cluster/{name}.yaml": body for name, body in (usual | given).items()}
        shop.repo.commit(
            files | {"cluster/others.yaml": list(others) or "[]", FILE: flux.marked(NS, "1.0.0")}
        )
        app = {"name": "root", "repo": shop.repo.url, "path": "cluster", "children": True}
        shop.write({"apps": [app | (root or {})]})
        return asyncio.run(translated(shop.config))

    shop.publish("1.0.0", "1.1.0", "2.0.0")
    return declare


async def translated(config):
    async with without_cluster(Setup(load_settings(config))) as apps:
        await apps.select(())
        listeners = apps.registry.trees.listeners
        notes = [note for notes in listeners.notes.values() for note in notes]
        return [each.update for each in listeners.images.updates], notes


def run(updates, mirrors=None):
    [group] = groups_of(updates)
    return asyncio.run(Updater(InCache()).run(group, Context(Mirrors(mirrors or {}), (), lambda _: False)))


def test_what_the_flux_command_writes_works_as_it_stands(shop, declare):
    def export(words, *more):
        command = [ensure_program("flux"), "create", "image", *words.split(), *more, "--export"]
        return subprocess.run(command, check=True, capture_output=True).stdout

    shop.publish("main-fff-99", "main-aaa-100", "main-aaa-101.sig")
    pattern = "--filter-regex=^main-[[:xdigit:]]+-(?<ts>[0-9]+)"
    updates, notes = declare(
        repository=export(f"repository web --image={shop.image} --interval=5m"),
        policy=export("policy web --image-ref=web --select-numeric=asc --filter-extract=$ts", pattern),
        automation=export(
            "update images --git-repo-ref=deploy --git-repo-path=./app --checkout-branch=main --interval=1h",
            *("--author-name=flux", "--author-email=flux@example.com"),
            "--commit-template={{range .Updated.Images}}{{println .}}{{end}}",
        ),
    )
    shop.repo.commit({FILE: flux.marked(NS, "main-bbb-7")})
    assert (notes, updates[0].interval, run(updates).problems) == ([], 300, [])
    assert shop.read() == flux.marked(NS, "main-aaa-100")
    assert shop.repo.git("log", "-1", "--format=%ae %s") == f"flux@example.com {shop.image}:main-aaa-100"


TEMPLATE = """\
[skip ci] {{ .AutomationObject }} as {{ .AutomationObject.Name }} in {{ .Values.cluster | upper }}

{{ range $file, $_ := .Changed.FileChanges }}{{ $file }}{{ end }}
{{ range $it, $changes := .Changed.Objects }}{{ $it.Kind }} {{ $it.Name }}
{{- range $changes }} {{ .OldValue }} to {{ .NewValue }}{{ end }}{{ end }}
{{ .Changed.Summary }}
"""


def test_the_message_template_is_evaluated(shop, declare):
    commit = {"messageTemplate": TEMPLATE, "messageTemplateValues": {"cluster": "prod"}}
    run(declare(automation=flux.automation(NS, commit))[0])
    assert shop.repo.git("log", "-1", "--format=%B").splitlines()[:5] == [
        "[skip ci] flux-system/images as images in PROD",
        "",
        FILE,
        "ConfigMap settings 1.0.0 to 1.1.0",
        f"{shop.image} tag 1.0.0 -> 1.1.0",
    ]


def test_a_template_that_fails_is_told_and_stops_no_update(shop, declare):
    report = run(declare(automation=flux.automation(NS, {"messageTemplate": "{{ nope }}"}))[0])
    assert ("not messageTemplate" in report.notes[0], shop.read()) == (True, flux.marked(NS, "1.1.0"))


def test_a_push_branch_a_refspec_and_options_reach_the_host(shop, declare):
    push = {"branch": "auto", "refspec": "refs/heads/auto:refs/for/main", "options": {"topic": "images"}}
    updates, _ = declare(automation=flux.automation(NS, push=push))
    shop.repo.git("config", "receive.advertisePushOptions", "true")
    hook = shop.repo.path / ".git/hooks/pre-receive"
    hook.write_text('#!/bin/sh\ntest "$GIT_PUSH_OPTION_0" = topic=images\n')
    hook.chmod(0o755)
    assert run(updates).problems == []
    assert (shop.read(), shop.read(branch="auto")) == (flux.marked(NS, "1.0.0"), flux.marked(NS, "1.1.0"))
    assert shop.tip("refs/for/main") == shop.tip("auto")


def test_only_the_selected_policies_of_its_namespace_count(declare):
    chosen, other = flux.policy(NS, "chosen", digestReflectionPolicy="IfNotPresent"), flux.policy("other")
    chosen["metadata"]["labels"] = other["metadata"]["labels"] = {"team": "red"}
    selector = {"matchExpressions": [{"key": "team", "operator": "Exists"}]}
    [update], _ = declare(chosen, other, automation=flux.automation(NS, policySelector=selector))
    assert [(it.name, it.pin_digest, it.follow_digest) for it in update.policies] == [
        (f"{NS}:chosen", True, False)
    ]


def test_what_is_suspended_writes_nothing(shop, declare):
    assert declare(automation=flux.automation(NS, suspend=True)) == ([], [])
    report = run(declare(repository=flux.image_repository(NS, shop.image, suspend=True))[0])
    assert (report.pushes, report.problems) == ([], [])


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        (
            "automation",
            {"novelty": 1},
            "automation.yaml:19: ImageUpdateAutomation flux-system/images: spec.novelty",
        ),
        ("automation", {"policySelector": {"matchExpressions": [{"key": "a"}]}}, "its operator is none of"),
        ("policy", {"novelty": 1}, "policy.yaml:12: ImagePolicy flux-system/web: spec.novelty"),
        (
            "repository",
            {"provider": "aws"},
            "repository.yaml:10: ImageRepository flux-system/web: spec.provider",
        ),
        ("source", {"proxySecretRef": {"name": "a"}}, "source.yaml:11: GitRepository flux-system/deploy"),
        ("source", {"ref": {"tag": "v1"}}, "only on top of a branch"),
        ("source", {"url": "file:///srv/other"}, "only to the root's"),
        ("policy", {"filterTags": {"pattern": "("}}, "ImagePolicy flux-system/web: spec: pattern:"),
        (
            "policy",
            {"imageRepositoryRef": {"name": "wbe"}},
            "nothing declares ImageRepository flux-system/wbe",
        ),
        ("automation", {"sourceRef": {"name": NS}}, "nothing declares GitRepository flux-system/flux-system"),
    ],
)
def test_what_cannot_be_honoured_stops_the_automation_with_a_note(shop, declare, file, change, said):
    body = {
        "automation": flux.automation(NS),
        "policy": flux.policy(NS),
        "repository": flux.image_repository(NS, shop.image),
        "source": flux.git_repository(NS, shop.repo.url),
    }[file]
    updates, [note] = declare(**{file: body | {"spec": body["spec"] | change}})
    assert (updates, note.endswith("is not in use")) == ([], True)
    assert said in note


def test_a_repository_in_another_namespace_must_allow_it(shop, declare):
    policy = flux.policy(NS, imageRepositoryRef={"name": "web", "namespace": "other"})
    assert "accessFrom" in declare(policy=policy, repository=flux.image_repository("other", shop.image))[1][0]
    shared = flux.image_repository(
        "other", shop.image, accessFrom={"namespaceSelectors": [{"matchLabels": {}}]}
    )
    assert declare(policy=policy, repository=shared)[1] == []


def test_it_pushes_and_signs_with_its_own_secret_and_with_nothing_else(shop, declare, tmp_path):
    with Sshd(tmp_path) as server:
        url = server.url(tmp_path / "bare.git")
        root = {"auth": {"sshKey": {"file": str(server.key)}, "knownHosts": str(server.known_hosts)}}
        updates, _ = declare(source=flux.git_repository(NS, url), root=root)
        assert "Name a Secret in its GitRepository" in run(updates).problems[0]

        new_key(tmp_path / "signer")
        updates, _ = declare(
            flux.secret(
                NS, "git", identity=server.key.read_text(), known_hosts=server.known_hosts.read_text()
            ),
            flux.secret(NS, "signer", identity=(tmp_path / "signer").read_text()),
            source=flux.git_repository(NS, url, secretRef={"name": "git"}),
            automation=flux.automation(NS, {"signingKey": {"type": "ssh", "secretRef": {"name": "signer"}}}),
        )
        shop.repo.git("clone", "--bare", ".", tmp_path / "bare.git")
        assert run(updates).problems == []
    assert "BEGIN SSH SIGNATURE" in shop.repo.git(
        "--git-dir", tmp_path / "bare.git", "cat-file", "-p", "main"
    )


def test_an_app_with_limits_writes_to_no_local_repository(shop, declare):
    limits = {"namespace": NS, "allowedNamespaces": []}
    assert "only an app without limits" in declare(root=limits)[1][0]
    updates, _ = declare(source=flux.git_repository(NS, "https://git.invalid/deploy"), root=limits)
    assert "may not write" in run(updates, {"https://git.invalid/deploy": shop.repo.url}).problems[0]


def test_check_knows_the_policies_that_are_declared(shop, declare):
    declare()
    shop.repo.commit({"own.yaml": shop.text("1.0.0", "own"), "typo.yaml": flux.marked(NS, "1.0.0", "wbe")})
    root = {"name": "root", "repo": shop.repo.url, "path": "cluster", "children": True}
    shop.configure(shop.policy(name="own"), apps=[root])
    [problem] = [
        each for each in call("check", "-c", shop.config).out.splitlines() if each.startswith("problem")
    ]
    assert "typo.yaml:6" in problem

    shop.repo.commit({"cluster/broken.yaml": "a: [", "own.yaml": shop.text("1.0.0", "onw")})
    said = call("check", "-c", shop.config).out
    assert "typo.yaml:6: the policy flux-system:wbe was not found, but" in said
    assert "own.yaml:1: the marker names the policy onw, and there is none" in said
