"""From a new image to production, with a daemon that is killed on the way."""

import json
import secrets
import signal
from contextlib import contextmanager
from datetime import UTC, datetime

from gitsync.model.yamltext import dump_yaml
from tests.daemon.conftest import slack  # noqa: F401
from tests.daemon.helpers import WITH_SLACK, let_it_poll
from tests.images.conftest import publisher, real_shop  # noqa: F401
from tests.stages.helpers import Places, arrives, stage_when, succeeds
from tests.support.manifests import deployment
from tests.support.project import APP, SHORT_LEASE
from tests.support.waiting import eventually


def test_a_good_image_reaches_production_and_one_that_crashes_stops_at_staging(project, real_shop, slack):  # noqa: F811
    @contextmanager
    def killed_afterwards():
        with project.daemon() as daemon:
            yield daemon
            daemon.finish(signal.SIGKILL)

    def configure(**staging):
        stages = [places.stage("staging", **staging), places.stage("prod", approval="manual")]
        policy = shop.policy(semver=None, pattern=".", order="alphabetical")
        images = {"imageUpdates": [shop.entry(policy, interval="0.3s")]}
        project.configure(
            {"name": APP, "stages": stages}, interval="0.3s", settings=images | WITH_SLACK | SHORT_LEASE
        )

    shop, places = real_shop, Places(project, "staging", "prod")
    manifest = dump_yaml(deployment("web", marker := secrets.token_hex())).replace(
        f"image: example.com/app:{marker}\n", shop.text("1")
    )
    first = project.repo.commit({"app/web.yaml": manifest})
    shop.publish("1")
    configure()
    with killed_afterwards() as daemon:
        stage_when(project, "prod", "approval")
        succeeds(project, "promote", APP, "--stage", "prod")
        arrives(project, first)
        configure(soak="12s")
        daemon.expect("the configuration is reloaded")
        shop.publish("2")
        good = eventually(lambda: shop.tip() != first and shop.tip())
        soaking = stage_when(project, "staging", "the soak", revision=good)
    with killed_afterwards():
        stage_when(project, "prod", f"approval of {good[:7]}")
        end, soaked = datetime.fromisoformat(soaking["until"]), project.record("app.staging").status.member
        assert (datetime.now(UTC) >= end, (end - soaked.healthy_since).total_seconds()) == (True, 12)
        assert (places.tag("staging"), places.tag("prod")) == ("2", "1")
    succeeds(project, "promote", APP, "--stage", "prod", "--revision", good)
    with killed_afterwards():
        arrives(project, good)
        assert places.tag("prod") == "2"
        configure()
        shop.publish("crash")
        bad = eventually(lambda: shop.tip() != good and shop.tip())
    with killed_afterwards() as daemon:
        stage_when(project, "staging", f"{bad[:7]} has failed", healthyRevision=good)
        eventually(lambda: f"{bad[:7]} has failed on app.staging" in json.dumps(slack.texts))
        assert project.command("promote", APP, "--stage", "prod").code == 1
        let_it_poll(daemon)
        assert (places.tag("staging"), places.tag("prod")) == ("crash", "2")
