"""format-1.json is what a real daemon stored. It is never regenerated: every later release must read it."""

import json
from pathlib import Path

import pytest

from gitsync.model.objects import ObjectId
from gitsync.state.record import Status
from tests.support.manifests import config_map

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())


@pytest.fixture
def restored(project):
    for body in SAMPLE:
        project.cluster.create(body | {"metadata": body["metadata"] | {"namespace": project.namespace}})
    return project


def test_a_format_1_record_opens_whole(restored):
    shop = restored.view("shop")
    inventory = {key.name: entry for key, entry in shop.record.inventory.items()}

    assert (shop.status.sync, shop.status.health, shop.record.damaged) == ("Held", "Healthy", False)
    assert shop.record.status.commit.revision.startswith("9a5d53f")
    assert shop.status.healthy_revision.startswith("0366e22")  # inherited from the tip
    assert [each.outcome for each in shop.status.history] == ["held", "healthy"]
    assert shop.status.drift[0].change.fields[0].manager == "kubectl-patch"
    assert shop.record.held() == [ObjectId("", "PersistentVolumeClaim", "shop", "data")]
    assert sorted(inventory) == ["data", "login", "migrate", "seed", "web"]
    assert (inventory["seed"].run.outcome, inventory["migrate"].hook) == ("succeeded", True)
    assert inventory["web"].reload and inventory["web"].uid


def test_format_1_chunks_and_requests_open_whole(restored):
    large = restored.view("large")

    assert sorted(key.name for key in large.record.inventory) == ["map-0", "map-1", "map-2", "map-3"]
    assert (large.status.sync, large.requests.suspend.reason) == ("Suspended", "stocktaking")


@pytest.mark.parametrize("body", [each for each in SAMPLE if "status" in each["data"]])
def test_no_field_of_a_format_1_status_is_dropped(body):
    stored = body["data"]["status"]
    rewritten = Status.model_validate_json(stored).model_dump_json(by_alias=True, exclude_defaults=True)

    assert json.loads(rewritten) == json.loads(stored)


def test_a_sync_carries_on_from_a_format_1_record(restored):
    restored.configure("shop")
    restored.synced(config_map("settings"), app="shop", adopt=True)

    assert [each.outcome for each in restored.record("shop").status.history] == ["healthy", "held", "healthy"]
