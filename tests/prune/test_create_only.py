"""An object that gitsync only creates is still its to keep, move and wait for."""

import pytest

from tests.prune.helpers import inventory, pushed, set_metadata
from tests.prune.test_adoption import make
from tests.support.manifests import config_map, secret

CREATE_ONLY = {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}
TOKEN = secret("token", {"token": "placeholder"}, CREATE_ONLY)


@pytest.fixture
def filled_in(project):
    project.configure("app", "other")
    project.synced(TOKEN, config_map("a"))
    project.cluster.patch("Secret", "token", project.namespace, {"stringData": {"token": "real"}}, "operator")
    yield project
    assert project.get("Secret", "token")["data"] == {"token": "cmVhbA=="}


def test_it_goes_with_a_renamed_app(filled_in):
    filled_in.configure({"name": "new", "path": "app"})
    assert filled_in.sync("new").outcome == "healthy"
    assert filled_in.command("uninstall", "app", "--yes").code == 0
    assert "token" in inventory(filled_in, "new")


def test_it_moves_to_another_app(filled_in):
    filled_in.repo.commit({"app/objects.yaml": [config_map("a")], "other/objects.yaml": [TOKEN]})
    assert [filled_in.sync(name).outcome for name in ("other", "app")] == ["healthy", "healthy"]
    assert (inventory(filled_in), inventory(filled_in, "other")) == ({"a"}, {"token"})


def test_an_opt_out_that_git_adds_later_keeps_it(filled_in):
    kept = secret("token", {"token": "placeholder"}, CREATE_ONLY | {"gitsync.dev/prune": "never"})
    filled_in.synced(kept, config_map("a"))
    filled_in.synced(config_map("a"))
    assert inventory(filled_in) == {"a"}


@pytest.mark.parametrize("order", ["gitsync.dev/wave", "config.kubernetes.io/depends-on"])
def test_one_that_was_there_before_holds_nothing_up(project, order):
    make(project, config_map("first"), "operator")
    value = "1" if order.endswith("wave") else f"/namespaces/{project.namespace}/ConfigMap/first"
    objects = config_map("first", annotations=CREATE_ONLY), config_map("second", annotations={order: value})
    assert pushed(project, *objects, timeout=5).outcome == "healthy"


def test_a_commit_that_a_live_mark_keeps_out_is_no_success(project):
    project.synced(config_map("a"))
    set_metadata(project, "ConfigMap", "a", annotations={"kustomize.toolkit.fluxcd.io/reconcile": "disabled"})
    commit = project.commit(config_map("a", {"key": "new"}))
    assert project.command("sync").code == 1
    assert project.command("wait", "app", "--revision", commit, "--timeout", "1s").code == 1
