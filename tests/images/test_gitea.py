"""A real Gitea, as the Git host and as the registry."""

import secrets

import httpx
import pytest

from tests.images.helpers import FILE
from tests.support.waiting import eventually

BRANCH = "gitsync/images-main"


class Hosted:
    def __init__(self, shop, publisher):
        self.shop, self.publisher, self.gitea = shop, publisher, publisher.gitea
        self.name = f"deploy-{secrets.token_hex(4)}"
        self.url, shop.image = (
            self.gitea.create_repo(self.name),
            publisher.address(self.name)[len("oci://") :],
        )

    def configure(self, **settings):
        settings = {"repo": self.url, "auth": {"token": {"env": "WRITE_TOKEN"}}} | settings
        self.shop.configure(self.shop.policy(auth=self.publisher.auth), **settings)

    def publish(self, tag):
        return self.publisher.oras(f"oci://{self.shop.image}", tag, {"a": secrets.token_hex()}, "a")

    def api(self, method, path, body=None):
        url = f"{self.gitea.api_url}/repos/acme/{self.name}/{path}"
        return httpx.request(method, url, json=body, headers={"Authorization": f"token {self.gitea.token}"})

    def read(self, branch="main"):
        return self.api("GET", f"raw/{FILE}?ref={branch}").text

    def pulls(self):
        found = self.api("GET", "pulls?state=all").json()
        return sorted((each["number"], each["title"], each["state"]) for each in found)


@pytest.fixture
def hosted(shop, publisher, monkeypatch):
    monkeypatch.setenv("WRITE_TOKEN", publisher.gitea.token)
    hosted = Hosted(shop, publisher)
    shop.start(f"1.0.0@{hosted.publish('1.0.0')}")
    hosted.gitea.push(shop.repo, hosted.name)
    eventually(lambda: hosted.read() == shop.read())
    return hosted


def test_a_tag_and_its_digest_are_pushed_with_the_updates_own_credentials(shop, hosted):
    before, digest = hosted.read(), hosted.publish("1.1.0")
    hosted.configure(
        auth=None, apps=[{"name": "shop", "repo": hosted.url, "auth": {"token": {"env": "WRITE_TOKEN"}}}]
    )
    assert ("asks for credentials" in shop.update(code=1).err, hosted.read()) == (True, before)
    hosted.configure()
    result = shop.update()
    assert hosted.read() == shop.text(f"1.1.0@{digest}")
    assert hosted.gitea.token not in result.out + result.err


def test_a_protected_branch_gets_pull_requests(shop, hosted):
    assert hosted.api("POST", "branch_protections", {"rule_name": "main"}).is_success
    hosted.publish("1.1.0")
    hosted.configure()
    assert "set pullRequest: true" in shop.update(code=1).err

    hosted.configure(pullRequest=True)
    assert "Opened" in shop.update().out
    assert "Nothing to change" in shop.update().out
    hosted.publish("1.2.0")
    shop.update()
    assert (hosted.pulls(), "1.2.0" in hosted.read(BRANCH)) == ([(1, "Update web to 1.2.0", "open")], True)

    assert hosted.api("PATCH", "pulls/1", {"state": "closed"}).is_success
    assert hosted.api("DELETE", f"branches/{BRANCH}").is_success
    assert "closing pull request 1 took 1.2.0 back" in shop.update().out
    digest = hosted.publish("1.3.0")
    shop.update()
    eventually(lambda: hosted.api("POST", "pulls/2/merge", {"Do": "squash"}).is_success)
    assert hosted.read() == shop.text(f"1.3.0@{digest}")
    assert "Nothing to change" in shop.update().out
    hosted.publish("1.4.0")
    shop.update()
    assert [state for *_, state in hosted.pulls()] == ["closed", "closed", "open"]
