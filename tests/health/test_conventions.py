import pytest

from gitsync.health.assess import assess
from gitsync.health.expressions import compile_expression
from gitsync.health.operators import catalogue
from gitsync.health.schema import KindHints, hints_from_crd
from gitsync.model.status import Health
from tests.health.objects import condition, crd, having, make, widget

H, P, D, S = "Healthy", "Progressing", "Degraded", "Suspended"


@pytest.mark.parametrize(
    ("status", "health"),
    [
        (having("Ready=True"), H),
        (having("Ready=False:Creating"), P),
        (having("Ready=False:InstallFailed"), D),
        (having("Ready=Unknown"), P),
        (having({"type": "Ready", "status": True}), H),
        ({"conditions": {"Ready": {"status": "False"}}}, P),
        (having("Ready=True", "Synced=False:ReconcileError"), D),
        (having("Ready=True", "Degraded=True"), D),
        (having("Ready=True", "Degraded=False", "CronJobAvailable=False", "Warning=True"), H),
        (having("Ready=True", "ControlPlaneUpdating=True"), P),
        (having("Ready=True", "ContinuousArchiving=True"), H),
        (having("Available=True", "Progressing=True:NewReplicaSetAvailable"), H),
        (having("Available=True", "Progressing=True:ReplicaSetUpdated"), P),
        (having("Available=True", "Progressing=False:ProgressDeadlineExceeded"), D),
        (having("Available=True", "MetricsReady=False:Disabled"), H),
        (having("NotReady=True"), P),
        (having("Failed=True", "Failed=False", "Synced=True"), H),
        (having("DatabaseReady=False", phase="Running"), P),
        (having("Ready=True", phase="Upgrading"), P),
        ({"phase": "Running"}, H),
        ({"phase": "Failed"}, D),
        ({"state": "NOT_READY"}, P),
        ({"state": "WaitingForReady"}, P),
        ({"phase": "Cluster in healthy state"}, H),
        ({"phase": "Zorbled"}, P),
        ({"phase": "Hibernated"}, S),
        ({"clusterStatus": "UpdateFailed"}, D),
        ({"health": {"status": "Healthy"}, "sync": {"status": "OutOfSync"}}, P),
        ({"phase": "Ready", "history": [{"phase": "Failed"}]}, H),
        ({"readyToUse": False}, P),
        ({"readyToUse": False, "error": {"message": "no space"}}, D),
        ({"replicas": 3, "readyReplicas": 2}, P),
        ({"expectedMachines": 3, "currentHealthy": 1}, P),
        ({"racks": {"a": {"members": 3, "readyMembers": 3}}}, H),
        ({"parents": [having("Accepted=True"), having("Accepted=True", "ResolvedRefs=False")]}, D),
        ({"parents": [having("Accepted=True"), having()]}, P),
        (having("Programmed=True", listeners=[having("Conflicted=True")]), D),
        ({"url": "https://example.com"}, H),
    ],
)
def test_what_operators_report_is_read_and_never_final(status, health):
    verdict = assess(widget(status))
    assert (verdict.health, verdict.final) == (health, False)


def test_the_message_quotes_the_operator():
    status = having(condition("Ready=False:Pending", message="Waiting for the\n  DNS record"))
    assert assess(widget(status)).message == "Ready is False (Pending): Waiting for the DNS record"


def test_stalled_is_final():
    assert assess(widget(having("Ready=False:Failed", "Stalled=True"))).final


def test_a_kind_that_runs_once_must_finish():
    verdicts = [
        assess(widget({"phase": phase}, kind="Backup")) for phase in ("Running", "Completed", "Failed")
    ]
    assert [(each.health, each.final) for each in verdicts] == [(P, False), (H, False), (D, True)]


@pytest.mark.parametrize(
    "status",
    [
        having("Ready=True", observedGeneration=1),
        having("Stalled=True", observedGeneration="1"),
        having(condition("Ready=True", observedGeneration=1), observedGeneration=2),
        having(condition("Stalled=True", observedGeneration=1)),
        {"parents": [having(condition("Accepted=True", observedGeneration=1))]},
    ],
)
def test_a_report_on_an_older_generation_is_neither_healthy_nor_final(status):
    verdict = assess(widget(status, generation=2))
    assert (verdict.health, verdict.final) == (P, False)


def test_conditions_left_from_an_older_generation_do_not_block_a_current_ready():
    old = [condition(text, observedGeneration=1) for text in ("Released=True", "Stalled=True")]
    assert (
        assess(widget(having(*old, condition("Ready=True", observedGeneration=2)), generation=2)).health == H
    )


def test_a_gateway_that_the_route_has_left_does_not_count():
    parents = [
        having(condition("Accepted=False", observedGeneration=1), parentRef={"name": "old"}),
        having(condition("Accepted=True", observedGeneration=2), parentRef={"name": "new"}),
    ]
    assert assess(widget({"parents": parents}, {"parentRefs": [{"name": "new"}]}, generation=2)).health == H


def test_a_suspended_object_does_not_wait_for_a_controller_that_ignores_it():
    assert assess(widget({"observedGeneration": 1}, {"suspend": True}, generation=2)).health == S


def test_with_no_status_the_schema_decides():
    declared = hints_from_crd(crd({"conditions": {}}), "v1")
    nested = hints_from_crd(crd({"bindings": {"items": {"properties": {"conditions": {}}}}}), "v1")
    assert [assess(widget(), hints=hints).health for hints in (declared, nested, None)] == [P, H, P]
    assert "no health signal" in assess(widget(), hints=nested).message


def test_hints_are_for_one_version():
    definition = crd({"conditions": {}})
    assert [hints_from_crd(definition, name).declares_conditions for name in ("v1", "v2")] == [True, False]


def test_kinds_known_to_have_no_status_are_healthy():
    declared = KindHints(declares_conditions=True, rule=None)
    assert assess(make("networking.istio.io/v1", "VirtualService"), hints=declared).health == H
    assert [assess(widget(kind="Schedule"), hints=hints).health for hints in (None, declared)] == [H, P]


def test_a_canary_paused_half_way_is_not_ready():
    status = {"phase": "Paused", "pauseConditions": [{"reason": "CanaryPauseStep"}]}
    assert assess(make("argoproj.io/v1alpha1", "Rollout", status)).health == P


def test_a_machine_that_is_meant_to_be_off_does_not_block():
    status = having("Ready=False", printableStatus="Stopped")
    assert assess(make("kubevirt.io/v1", "VirtualMachine", status, {"runStrategy": "Halted"})).health == S


@pytest.mark.parametrize("rule", catalogue()["rules"], ids=lambda rule: rule["kinds"][0])
def test_every_exact_rule_is_well_formed(rule):
    assert set(rule) == {"kinds", "when", "health", "say"}
    assert rule["health"] in list(Health)
    assert compile_expression(rule["when"]).names
