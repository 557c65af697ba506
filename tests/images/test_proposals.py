"""Branches that are rebuilt, and pull requests on the stand-ins for GitHub and GitLab."""

import shutil

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gitsync.tools.locations import cache_dir
from tests.images.helpers import FILE
from tests.images.hosts import TOKEN, Host

BRANCH = "gitsync/images-main"


@pytest.fixture(params=["github", "gitlab"])
def host(request, shop, monkeypatch, tmp_path):
    """Git itself is served by the test's repository, to which the user's settings lead the host's URL."""
    monkeypatch.setenv("TOKEN", TOKEN)
    with Host(request.param, shop.repo) as running:
        url = f"{running.url}/acme/deploy.git"
        (tmp_path / "gitconfig").write_text(f'[url "{shop.repo.url}"]\ninsteadOf = {url}\n')
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        running.settings = {"repo": url, "pullRequest": True, "auth": {"token": {"env": "TOKEN"}}}
        shop.configure(**running.settings)
        shop.start("1.0.0", "1.0.0", "1.1.0")
        yield running


def states(host):
    return [(each["title"], each["state"]) for each in host.pulls]


def test_one_pull_request_is_opened_updated_and_in_the_end_withdrawn(shop, host):
    base = shop.tip()
    shop.changes_nothing("--dry-run")
    assert f"Opened {host.url}/pull/1" in shop.update().out
    assert (shop.tip(), shop.read(branch=BRANCH)) == (base, shop.text("1.1.0"))
    shop.changes_nothing()
    assert host.writes == 1

    shop.publish("1.2.0")
    shop.update()
    assert (states(host), shop.tip(f"{BRANCH}^")) == ([("Update web to 1.2.0", "open")], base)
    shop.start("1.2.0")
    assert "Closed" in shop.update().out
    assert states(host) == [("Update web to 1.2.0", "closed")]
    shop.changes_nothing()
    assert host.writes == 3


def test_a_refused_pull_request_is_not_opened_again(shop, host):
    shop.update()
    host.pulls[0]["state"] = "closed"
    shop.repo.git("branch", "-D", BRANCH)
    shutil.rmtree(cache_dir())
    assert "closing pull request 1 took 1.1.0 back" in shop.changes_nothing()
    shop.publish("1.2.0")
    shop.update()
    assert states(host) == [("Update web to 1.1.0", "closed"), ("Update web to 1.2.0", "open")]


def test_each_policy_may_have_its_own_and_a_fork_counts_for_nothing(shop, host):
    host.add(f"{BRANCH}-web", "main", "A stranger's", "", is_fork=True)
    shop.repo.commit({"db.yaml": shop.text("1.0.0", "db")})
    shop.configure(shop.policy(), shop.policy(name="db"), perPolicy=True, **host.settings)
    shop.update()
    assert [title for title, _ in states(host)] == [
        "A stranger's",
        "Update web to 1.1.0",
        "Update db to 1.1.0",
    ]
    assert shop.repo.git("diff", "--name-only", "main", f"{BRANCH}-db") == "db.yaml"


def test_an_api_that_is_down_or_refuses_changes_nothing(shop, host, monkeypatch):
    host.is_down = True
    assert "answered HTTP 503" in shop.changes_nothing(code=1)
    host.is_down = False
    monkeypatch.setenv("TOKEN", "an-expired-token")
    assert "Check the token" in shop.changes_nothing(code=1)
    shop.configure(provider=host.provider, apiUrl=host.url, **host.settings)
    said = shop.changes_nothing(code=1)
    assert ("HTTP 401" in said, shop.changes_nothing(code=1)) == (True, said)  # Else each round would alert.


def test_a_branch_with_a_persons_commit_is_left_alone_until_it_is_merged(shop, host):
    shop.update()
    shop.repo.git("switch", BRANCH)
    shop.repo.commit({"migration.txt": "by hand"})
    shop.repo.git("switch", "main")
    shop.publish("1.2.0")
    assert f"someone else has committed to {BRANCH}" in shop.changes_nothing()
    shop.repo.git("merge", "--squash", BRANCH)
    merged = shop.repo.commit({})
    host.pulls[0] |= {"state": "merged", "sha": shop.tip(BRANCH)}
    shop.update()
    assert (shop.tip(f"{BRANCH}^"), states(host)[1]) == (merged, ("Update web to 1.2.0", "open"))


@pytest.mark.parametrize("host", ["github"], indirect=True)
def test_a_github_app_asks_for_the_rights_to_write(shop, host, tmp_path):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "app.pem").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*form))
    app = {
        "appId": 7,
        "installationId": 42,
        "privateKey": {"file": "app.pem"},
        "apiUrl": f"{host.url}/api/v3",
    }
    shop.configure(**host.settings | {"auth": {"githubApp": app}})
    shop.update()
    assert (host.rights, len(host.pulls)) == ({"contents": "write", "pull_requests": "write"}, 1)


@pytest.fixture
def pushed(shop):
    shop.configure(pushBranch="next")
    shop.start("1.0.0", "1.0.0", "1.1.0", "1.2.0")
    shop.update()


def test_a_branch_is_rebuilt_from_its_base_only_when_its_files_would_change(shop, pushed):
    shop.repo.commit({"unrelated.txt": "x"})
    shop.changes_nothing()
    base = shop.repo.commit({FILE: "replicas: 2\n" + shop.text("1.0.0")})
    shop.update()
    assert (shop.tip("next^"), shop.read(branch="next")) == (base, "replicas: 2\n" + shop.text("1.2.0"))


def test_an_amended_commit_is_a_persons(shop, pushed):
    shop.repo.git("switch", "next")
    shop.repo.git("commit", "--amend", "--no-edit")
    shop.repo.git("switch", "main")
    shop.publish("1.3.0")
    assert "someone else has committed" in shop.changes_nothing()


def test_what_is_proposed_outlasts_a_short_list_but_not_its_deletion(shop, pushed):
    shop.registry.blobs["1.2.0"] = shop.registry.blobs[shop.registry.tags.pop("1.2.0")]  # served, not listed
    shop.changes_nothing()
    del shop.registry.blobs["1.2.0"]
    shop.update()
    assert shop.read(branch="next") == shop.text("1.1.0")


def test_what_is_proposed_outlasts_its_registrys_outage(shop, pushed):
    shop.repo.commit({"db.yaml": shop.text("1.0.0", "db")})
    shop.configure(shop.policy(), shop.policy(name="db", image=f"{shop.registry.host}/db"), pushBranch="next")
    shop.registry.failing = "/acme/web/"
    shop.changes_nothing(code=1)


def test_a_branch_that_an_app_follows_is_never_rebuilt(shop, pushed):
    shop.configure(pushBranch="next", apps=[{"name": "shop", "repo": shop.repo.url, "ref": "next"}])
    before = shop.tip("next")
    shop.publish("1.3.0")
    shop.update()
    assert (shop.tip("next^"), shop.read(branch="next")) == (before, shop.text("1.3.0"))
