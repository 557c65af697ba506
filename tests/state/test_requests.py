import asyncio
from datetime import UTC, datetime, timedelta

from gitsync.state.requests import Approval, Pin, Requests, Suspension, Trigger, put_request, read_requests

NOW = datetime.now(UTC)


async def test_requests_made_together_all_stand_and_go_one_by_one(client):
    assert await read_requests(client, "shop") == Requests()
    asked = {
        "trigger": Trigger(rerun=True),
        "suspend": Suspension(since=NOW, until=NOW + timedelta(hours=1), reason="incident"),
        "approve": Approval(hold="1"),
        "pin": Pin(revision="a" * 40),
    }
    await asyncio.gather(*(put_request(client, "shop", *pair) for pair in asked.items()))
    requests = await read_requests(client, "shop")
    assert requests == Requests(**asked)
    assert [requests.suspension(NOW + timedelta(hours=hours)) for hours in (0, 1)] == [asked["suspend"], None]
    await put_request(client, "shop", "suspend", None)
    assert await read_requests(client, "shop") == Requests(**asked | {"suspend": None})


async def test_a_request_restored_or_edited_by_hand_can_be_withdrawn_and_nonsense_is_ignored(cluster, client):
    await put_request(client, "shop", "trigger", Trigger())
    edited = {"suspend": Suspension(since=NOW).model_dump_json(), "trigger": "[", "pin": "{}"}
    cluster.patch("ConfigMap", "gitsync-requests-shop", client.namespace, {"data": edited})
    assert await read_requests(client, "shop") == Requests(suspend=Suspension(since=NOW))
    await put_request(client, "shop", "suspend", None)
    assert await read_requests(client, "shop") == Requests()
