"""A real Gitea, as the Git host and as the registry."""

import secrets

import httpx
import pytest

from gitsync.source.registry import Registry
from tests.images.helpers import FILE
from tests.support.waiting import eventually

BRANCH = "gitsync/images-main"


class Hosted:
    def __init__(self, shop, gitea):
        self.shop, self.gitea, self.name = shop, gitea, f"deploy-{secrets.token_hex(4)}"
        self.url = gitea.create_repo(self.name)

    def configure(self, **settings):
        self.shop.configure(**{"repo": self.url, "auth": {"token": {"env": "WRITE_TOKEN"}}} | settings)

    def api(self, method, path, body=None):
        url = f"{self.gitea.api_url}/repos/acme/{self.name}/{path}"
        headers = {"Authorization": f"token {self.gitea.token}"}
        return httpx.request(method, url, json=body, headers=headers, timeout=60)

    def read(self, branch="main"):
        return self.api("GET", f"raw/{FILE}?ref={branch}").text

    def pulls(self):
        found = self.api("GET", "pulls?state=all").json()
        return sorted((each["number"], each["title"], each["state"]) for each in found)


@pytest.fixture
def shop(real_shop):
    return real_shop


@pytest.fixture
def hosted(shop, publisher, monkeypatch):
    monkeypatch.setenv("WRITE_TOKEN", publisher.gitea.token)
    hosted = Hosted(shop, publisher.gitea)
    shop.start(f"1.0.0@{shop.publish('1.0.0')}")
    hosted.gitea.push(shop.repo, hosted.name)
    eventually(lambda: hosted.read() == shop.read())
    return hosted


def test_a_tag_and_its_digest_are_pushed_with_the_updates_own_credentials(shop, hosted):
    before, digest = hosted.read(), shop.publish("1.1.0")
    hosted.configure(
        auth=None, apps=[{"name": "shop", "repo": hosted.url, "auth": {"token": {"env": "WRITE_TOKEN"}}}]
    )
    assert ("asks for credentials" in shop.update(code=1).err, hosted.read()) == (True, before)
    hosted.configure()
    result = shop.update()
    assert hosted.read() == shop.text(f"1.1.0@{digest}")
    assert hosted.gitea.token not in result.out + result.err


def test_the_newest_tag_is_found_on_the_registrys_last_page(shop, hosted, monkeypatch):
    """Gitea gives pages only to a client that asks for them."""
    whole, pages = Registry._pages, []

    async def in_twos(registry, path):
        async for page in whole(registry, f"{path}?n=2"):
            pages.append(page.body)
            yield page

    monkeypatch.setattr(Registry, "_pages", in_twos)
    digest = shop.publish("1.1.0", "1.2.0", "1.3.0")
    hosted.configure()
    shop.update()
    assert (hosted.read(), b"1.3.0" in pages[0]) == (shop.text(f"1.3.0@{digest}"), False)


def test_a_protected_branch_gets_pull_requests(shop, hosted):
    assert hosted.api("POST", "branch_protections", {"rule_name": "main"}).is_success
    shop.publish("1.1.0")
    hosted.configure()
    assert "set pullRequest: true" in shop.update(code=1).err

    hosted.configure(pullRequest=True)
    assert "Opened" in shop.update().out
    assert "Nothing to change" in shop.update().out
    shop.publish("1.2.0")
    shop.update()
    assert (hosted.pulls(), "1.2.0" in hosted.read(BRANCH)) == ([(1, "Update web to 1.2.0", "open")], True)

    assert hosted.api("PATCH", "pulls/1", {"state": "closed"}).is_success
    assert hosted.api("DELETE", f"branches/{BRANCH}").is_success
    assert "closing pull request 1 took 1.2.0 back" in shop.update().out
    digest = shop.publish("1.3.0")
    shop.update()
    eventually(lambda: hosted.api("POST", "pulls/2/merge", {"Do": "squash"}).is_success)
    assert hosted.read() == shop.text(f"1.3.0@{digest}")
    assert "Nothing to change" in shop.update().out
    shop.publish("1.4.0")
    shop.update()
    assert [state for *_, state in hosted.pulls()] == ["closed", "closed", "open"]
