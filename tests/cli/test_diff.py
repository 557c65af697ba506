import re

from markdown_it import MarkdownIt

from gitsync.cli.diff_markdown import MARKER, as_markdown
from gitsync.model.changes import Action, Change, FieldChange, Preview
from gitsync.model.objects import ObjectId
from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import steady
from tests.support.manifests import config_map, deployment, secret, service

BITBUCKET_LIMIT = 32_768
TRANSCRIPT = """\
Changes from Git (app at SHA)
  ! will recreate ConfigMap NS/frozen (deletes it first)  app/frozen.yaml:1
      an immutable field changes
      data.n
        - 1
        + 2
  ~ will update Secret NS/login  app/login.yaml:1
      data.password
        - *** (before)
        + *** (after)
  + will create Service NS/web  app/service.yaml:1
  ~ will update Deployment NS/web (restarts its pods)  app/web.yaml:1
      spec.template.spec.containers[name=main].image
        - example.com/app:1
        + example.com/app:2
  - will prune ConfigMap NS/old

Drift: changed in the cluster, not in Git (app at SHA)
  ~ will revert Deployment NS/web
      spec.replicas (changed by kubectl-patch)
        - 3
        + 1

Plan: 1 to create, 2 to update, 1 to recreate, 1 to prune, 1 unchanged
"""


def files(number, password):
    return {
        "app/frozen.yaml": config_map("frozen", {"n": number}) | {"immutable": True},
        "app/login.yaml": secret("login", {"password": password}),
        "app/web.yaml": deployment("web", number, replicas=1),
    }


def test_a_branch_is_previewed_in_each_format_and_nothing_is_written(cli, project, cluster, repo):
    project.configure(recreate=True)
    repo.commit(
        files("1", "first-canary") | {"app/old.yaml": config_map("old"), "app/a.yaml": config_map("a")}
    )
    assert project.sync().outcome == "healthy"
    same = cli("diff", "-c", project.config)
    assert (same.code, same.out, same.err) == (0, "", "No differences: 5 objects unchanged\n")

    repo.git("switch", "-c", "topic")
    sha = repo.commit(
        files("2", "second-canary") | {"app/old.yaml": None, "app/service.yaml": service("web")}
    )
    repo.git("switch", "main")
    cluster.patch("Deployment", "web", project.namespace, {"spec": {"replicas": 3}})
    mark = cluster.mark()
    text, data, comment = (
        cli("diff", "-c", project.config, "--ref", "topic", "-o", form)
        for form in ("text", "json", "markdown")
    )
    requests = [each for each in cluster.requests_since(mark) if each.user_agent.startswith("gitsync/")]
    assert {each.verb for each in requests if not each.dry_run} <= {"get", "list", "watch"}
    for result in (text, data, comment):
        assert (result.code, "canary" in result.out + result.err) == (1, False)

    assert steady(text.out, SHA=sha[:7], NS=project.namespace) == TRANSCRIPT

    [app] = data.json["apps"]
    assert (app["name"], app["revision"], app["unchanged"], data.json["errors"]) == ("app", sha, 1, [])
    [web] = [each for each in app["changes"] if each["kind"] == "Deployment"]
    assert (web["group"], web["action"], web["restartsPods"], web["held"]) == ("apps", "update", True, False)
    drifted = {"path": "spec.replicas", "old": "3", "new": "1", "manager": "kubectl-patch", "drift": True}
    assert [field for field in web["fields"] if field["drift"]] == [drifted]

    lines = steady(comment.out, NS=project.namespace).splitlines()
    assert [each for each in lines if each.startswith(("#", "- **"))] == [
        "### gitsync preview",
        "#### Look twice",
        "- **Will delete** `ConfigMap NS/old`",
        "- **Will delete and recreate** `ConfigMap NS/frozen`",
        "- **Will restart the pods of** `Deployment NS/web`",
        "#### Changes from Git",
        "#### Drift: changed in the cluster, not in Git",
    ]


def test_any_error_exits_2_and_the_other_apps_are_still_previewed(cli, project):
    project.configure("good", "bad")
    project.commit(config_map("pages"), app="good")
    project.repo.commit({"bad/objects.yaml": "kind: ["})
    data, comment = (cli("diff", "-c", project.config, "-o", form) for form in ("json", "markdown"))
    assert (data.code, comment.code) == (2, 2)
    assert [[each["name"] for each in data.json[part]] for part in ("apps", "errors")] == [["good"], ["bad"]]
    assert ("#### Error in `bad`" in comment.out, "will create" in comment.out) == (True, True)

    no_branch = cli("diff", "good", "-c", project.config, "--ref", "absent")
    assert (no_branch.code, no_branch.out, "absent" in no_branch.err) == (2, "", True)


def test_a_previewed_ref_runs_its_renderer_only_when_trusted(cli, project, repo, tmp_path):
    project.configure(renderer={"command": ["sh", "render.sh"], "trusted": True})
    witness = tmp_path / "ran"
    repo.commit({"app/render.sh": f"touch {witness}; cat <<END\n{dump_yaml(config_map('pages'))}END\n"})
    repo.git("branch", "topic")
    for command in ("diff", "render"):
        refused = cli(command, "-c", project.config, "--ref", "topic")
        assert (refused.code, "--trust-ref" in refused.err, witness.exists()) == (2, True, False)
    trusted = cli("diff", "-c", project.config, "--ref", "topic", "--trust-ref")
    assert (trusted.code, "will create ConfigMap" in trusted.out, witness.exists()) == (1, True, True)


def test_a_prune_that_would_be_held_says_so(cli, project):
    project.synced(config_map("pages"))
    project.commit()
    result = cli("diff", "-c", project.config, "-o", "markdown")
    assert result.code == 1
    assert re.findall(r"\*\*(.*?)\*\*", result.out) == ["Approval needed", "Once approved, will delete"]


def changed(name, value):
    fields = (FieldChange("data.text", "old", value),)
    return Change(ObjectId("", "ConfigMap", "shop", name), Action.UPDATE, fields)


def test_a_huge_preview_fits_a_comment_and_keeps_its_totals_errors_and_deletions():
    updates = tuple(changed(f"page-{number}", "é" * 5000 + "\nline" * 200) for number in range(30))
    previews = [Preview(f"app-{number}", "a" * 40, updates, 0) for number in range(40)]
    previews.append(Preview("last", "a" * 40, (Change(ObjectId("", "Service", "a", "db"), Action.PRUNE),), 0))
    comment = as_markdown(previews, {f"broken-{number}": "bad\n" * 500 for number in range(300)})

    assert comment.startswith(MARKER)
    assert BITBUCKET_LIMIT / 2 < len(comment.encode()) < BITBUCKET_LIMIT
    for part in ("1200 to update, 1 to prune", "Error in `broken-0`", "**Will delete** `Service a/db`"):
        assert part in comment
    assert MarkdownIt().render(comment).endswith("shows everything.</em></p>\n")


def test_text_from_git_stays_text_in_a_comment():
    markup = "```\n<img src=x> [link](https://example.com) @everyone `\n````"
    comment = as_markdown([Preview("shop", "a" * 40, (changed("a", markup),), 0, markup)], {"other": markup})
    outside_code = re.sub(r"<code.*?</code>", "", MarkdownIt().render(comment), flags=re.S)
    assert ("@everyone" in comment, re.search("img|link|everyone", outside_code)) == (True, None)
