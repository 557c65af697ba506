"""Charts in a registry that are pinned, signed, or named by a tag that moves."""

import re
import shutil

import pytest
from pydantic import ValidationError

from gitsync.config.app import App
from gitsync.config.rendering import Helm
from gitsync.controller.settings import settings_of, with_settings
from gitsync.render.renderer import Renderer
from gitsync.source.charts import Charts
from gitsync.source.mirrors import Mirrors
from tests.artifacts.sigstore import attach
from tests.render.helpers import Project, chart
from tests.resilience.helpers import QUICK, output, shows, soon, tag
from tests.support.manifests import deployment
from tests.support.registry import archive

LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
DIGEST = f"sha256:{'a' * 64}"
SHOP = {"repo": "oci://registry.invalid/charts", "chart": "shop"}


class Shop:
    """A chart in the real registry. Each render is that of a new process with the same cache."""

    def __init__(self, publisher, folder):
        self.publisher, self.project = publisher, Project(folder / "project")
        self.name = folder.name.replace("_", "")
        self.address = publisher.address(self.name)

    def push(self, colour):
        packed = archive(chart(self.name, f"colour: {colour}"))
        self.publisher.oras(self.address, f"1.0.0,{colour}", {"chart.tgz": packed}, f"chart.tgz:{LAYER}")
        name = f"{self.address.removeprefix('oci://')}:1.0.0"
        return self.publisher._run("oras", "resolve", "--plain-http", name).strip()

    async def colour(self, **helm):
        return (await self.project.data(**self._settings(helm)))["colour"]

    async def error(self, **helm):
        return await self.project.error(**self._settings(helm))

    def _settings(self, helm):
        self.project.renderer = Renderer()
        place = {"repo": self.address.rpartition("/")[0], "chart": self.name, "version": "1.0.0"}
        return {"auth": self.publisher.auth, "helm": place | helm}


@pytest.fixture
def shop(publisher, tmp_path):
    return Shop(publisher, tmp_path)


async def test_a_digest_wins_over_the_version_and_the_cache(shop):
    red, blue = shop.push("red"), shop.push("blue")
    assert await shop.colour() == "blue"
    assert await shop.colour(digest=red) == await shop.colour(digest=red, version=None) == "red"
    assert await shop.colour(digest=blue) == "blue"
    assert "HTTP 404" in await shop.error(digest=DIGEST)


async def test_a_cached_chart_needs_a_listed_key_too(shop, publisher, tmp_path):
    signers = {"cosignKeys": [str(shutil.copy(publisher.key("release"), tmp_path / "listed.pub"))]}
    red = shop.push("red")
    assert await shop.colour() == await shop.colour(digest=red) == "red"
    for pin in (None, red):
        assert "it is not signed" in await shop.error(signedBy=signers, digest=pin)
    publisher.sign(shop.address, shop.push("blue"), "release")
    assert await shop.colour(signedBy=signers) == "blue"
    assert "it is not signed" in await shop.error(signedBy=signers, digest=red)
    shutil.copy(publisher.key("spare"), tmp_path / "listed.pub")
    assert "no valid signature" in await shop.error(signedBy=signers)


async def test_a_chart_is_signed_without_a_key(shop, publisher, sigstore):
    digest = shop.push("red")
    assert "it is not signed" in await shop.error(signedBy=sigstore.signers())
    attach(publisher, shop.address, digest, sigstore.bundle(digest))
    assert await shop.colour(signedBy=sigstore.signers()) == "red"
    assert "cosign accepts no signature" in await shop.error(signedBy=sigstore.signers((".*", "rival")))


async def test_a_mirror_with_an_index_vouches_for_nothing(registry, publisher, tmp_path):
    project = Project(tmp_path / "project")
    project.renderer = Renderer(charts=Charts(Mirrors({SHOP["repo"]: f"http://{registry.host}"})))
    for demand in ({"digest": DIGEST}, {"signedBy": {"cosignKeys": [publisher.key("release")]}}):
        assert "Give it an oci:// mirror" in await project.error(helm=SHOP | {"version": "1.0.0"} | demand)
    assert registry.requests == []


@pytest.mark.parametrize("repo", [SHOP["repo"], "oci://other.invalid/charts"])
def test_a_rollback_has_the_earlier_digest_and_the_signers_of_today(repo):
    earlier = App(name="shop", repo=".", helm=SHOP | {"repo": repo, "digest": DIGEST})
    today = App(name="shop", repo=".", helm=SHOP | {"tag": "latest", "signedBy": {"cosignKeys": ["a"]}})
    helm = with_settings(today, settings_of(earlier)).helm
    assert (helm.repo, helm.digest, helm.signed_by) == (repo, DIGEST, today.helm.signed_by)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"repo": "https://charts.invalid", "digest": DIGEST}, "need a chart in an oci:// repo"),
        ({"chart": None, "signedBy": {"cosignKeys": ["a"]}}, "need a chart in an oci:// repo"),
        ({"digest": "sha256:abc"}, "should match pattern"),
        ({"digest": DIGEST, "version": "1.x"}, "give an exact version"),
        ({"tag": "latest", "version": "1.0.0"}, "give no version"),
        ({"tag": "latest", "signedBy": {}}, "needs a key in cosignKeys"),
        ({"tag": "latest", "signedBy": {"cosignKeys": ["a"], "trustedRoot": "b"}}, "is for keyless"),
        ({"tag": "latest", "signedBy": {"keyless": [{"issuer": "a"}]}}, "subject"),
    ],
)
def test_settings_that_could_not_be_honoured_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=re.escape(cause)):
        Helm.model_validate(SHOP | settings)


def test_a_moving_tag_is_followed_and_rolled_back(project, registry):
    def push(name, image):
        about = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
        files = {"shop/Chart.yaml": about, "shop/templates/web.yaml": deployment("web", image)}
        return registry.push(name, (LAYER, archive(files))).removeprefix("sha256:")

    def runs(image):
        soon(lambda: tag(project) == image)
        shows(project, sync="Synced", health="Healthy")

    project.repo.commit({"README.md": "Hello"})
    helm = {"repo": registry.address.removesuffix("/shop"), "chart": "shop"}
    project.configure({"name": "app", "path": ".", "helm": helm | {"version": "9.0.0"}}, **QUICK)
    push("9.0.0", "9")
    with project.daemon():
        runs("9")
        project.configure({"name": "app", "path": ".", "helm": helm | {"tag": "latest"}}, **QUICK)
        shows(project, sync="Failed", saying="it has no tag latest")
        first = push("latest", "1")
        runs("1")
        second = push("latest", "2")
        runs("2")
        history = output(project, "history", "app", "-o", "json").out
        assert first in history and second in history
    with project.daemon():
        output(project, "rollback", "app")
        soon(lambda: tag(project) == "1")
        push("latest", "3")
        output(project, "resume", "app")
        runs("3")
