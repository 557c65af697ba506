"""A chart's random value in a list whose items have no names, and so can move."""

import random

import pytest

from gitsync.engine.plan.item_pairs import pair_items
from tests.apply.helpers import container_of, notices

WORKLOAD = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: web
          args: [{{ .Values.before }} --password=p{{ randAlphaNum 16 }}, --port=1]
          env: [{{ .Values.env }} {name: TOKEN, value: t{{ randAlphaNum 16 }} }, {name: LAST, value: last}]
"""


def commit(project, before="", env=""):
    files = {
        "app/Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0"},
        "app/values.yaml": {"before": before, "env": env},
        "app/templates/web.yaml": WORKLOAD,
    }
    project.repo.commit(files)


def synced(project):
    project.sync(wait=False)
    return container_of(project.get("Deployment", "web"))


def test_a_commit_that_moves_a_random_argument_keeps_its_value(project):
    commit(project)
    drawn = synced(project)["args"]
    for before in (["--verbose"], ["--a", "--b", "--c"], []):
        commit(project, "".join(f"{each}, " for each in before))
        assert synced(project)["args"] == [*before, *drawn]
        assert not any("is not applied" in each or "anew" in each for each in notices(project))


def test_a_patch_that_moves_a_random_argument_keeps_its_value(project):
    commit(project)
    drawn = synced(project)["args"]
    insert = {"op": "add", "path": "/spec/template/spec/containers/0/args/0", "value": "--verbose"}
    project.configure(patches=[{"target": {"kind": "Deployment"}, "patch": [insert]}])
    for _ in range(2):
        assert synced(project)["args"] == ["--verbose", *drawn]
    assert project.get("Deployment", "web")["metadata"]["generation"] == 2


def test_a_repeated_variable_does_not_unsettle_a_random_one(project):
    commit(project, env="{name: A, value: a}, {name: A, value: b}, ")
    drawn = synced(project)["env"]
    assert [each["name"] for each in drawn] == ["A", "TOKEN", "LAST"]
    assert synced(project)["env"] == drawn
    assert project.get("Deployment", "web")["metadata"]["generation"] == 1


def kept(template, live):
    """The list that would be applied, with `?` for a new draw."""
    ones, others = ([each.replace("?", draw * 6) for each in template.split()] for draw in ("aA", "bB"))
    lives = [each.replace("1", "1xX" * 4).replace("2", "2yY" * 4) for each in live.split()]
    pairs = pair_items(ones, others, lives)
    return " ".join(
        live.split()[pairs[index]] if "?" in each and index in pairs else each
        for index, each in enumerate(template.split())
    )


@pytest.mark.parametrize(
    ("template", "live", "applied"),
    [
        ("-v --port new --password ?", "--port old --password 1", "-v --port new --password 1"),
        ("--token ? --user ? --password ?", "--user 1 --password 2", "--token ? --user 1 --password 2"),
        ("--password ?", "--user 1 --password 2", "--password 2"),
        ("--b=? --a=?", "--a=1 --b=2", "--b=2 --a=1"),
        ("?", "--gone 1", "1"),
        ("-v --new ?", "--old 1", "-v --new 1"),
        ("--db=u:?@new -v", "--db=u:1@old", "--db=u:1@old -v"),
        ("-v --db=u:?@new", "--db=u:1@old", "-v --db=u:1@old"),
        ("-v --cache=u:?@host", "--db=u:1@host", "-v --cache=u:?@host"),
        ("--host db --token ?", "--host twelve-chars", "--host db --token ?"),
        ("--token ?", "--host twelveletter", "--token ?"),
        ("--port=x --token ?", "--twelve-abc --port=x", "--port=x --token ?"),
        ("--password ? --host db", "--password short --host 1", "--password short --host db"),
        ("new ?", "old by-hand", "new by-hand"),
        ("? ?", "-by-hand 1", "-by-hand 1"),
        ("-a -c --password ?", "-a -b", "-a -c --password ?"),
        ("--token=? --port=x", "--port=x", "--token=? --port=x"),
        ("-v --password ? -x", "--password by-hand", "-v --password by-hand -x"),
        ("-v -a u:?@new -b", "-a u:1@old -b", "-v -a u:1@old -b"),
    ],
)
def test_a_random_item_is_known_by_its_text_and_neighbours(template, live, applied):
    assert kept(template, live) == applied


@pytest.mark.parametrize("seed", range(200))
def test_each_user_keeps_their_own_password_however_the_list_changes(seed):
    chance = random.Random(seed)

    def users(numbers, roles, **more):
        return [
            {"user": f"u{n}", "role": roles[n], "password": chance.randbytes(8).hex()} | more for n in numbers
        ]

    old, new = (chance.sample(range(12), chance.randint(1, 12)) for _ in range(2))
    before, after = (chance.choices(["read", "write"], k=12) for _ in range(2))
    pairs = pair_items(users(new, after), users(new, after), users(old, before, shell="a default"))
    stayed = {index: old.index(number) for index, number in enumerate(new) if number in old}
    assert {index: pairs.get(index) for index in stayed} == stayed
    assert len(set(pairs.values())) == len(pairs)
