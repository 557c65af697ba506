"""Health needs evidence. The verdicts are model-labelled."""

import pytest

from gitsync.health.assess import assess
from gitsync.health.schema import columns_from_table, hints_from, hints_from_crd
from tests.health.objects import condition, crd, having, widget

H, P, D, S = "Healthy", "Progressing", "Degraded", "Suspended"


def column(name, path, kind="string", **fields):
    return {"name": name, "type": kind, "jsonPath": path, **fields}


def shows(type_, name=None, **fields):
    return column(name or type_, f'.status.conditions[?(@.type=="{type_}")].status', **fields)


def judged(status, fields, columns=(), spec=None):
    return assess(widget(status, spec), hints=hints_from_crd(crd(fields, columns), "v1"))


@pytest.mark.parametrize(
    ("phrase", "health"),
    [
        ("Not ready: connection refused", D),
        ("NotFoundError", D),
        ("No route to host: timeout", D),
        ("ReadyForUpgrade", P),
        ("UpgradeAvailable", P),
        ("DownloadComplete", P),
        ("SecretCreated", P),
        ("0/3 ready", P),
        ("nicht ready", P),
        ("未 ready", P),
        ("Ready" + " " * 200 + "no more", P),
        ("Stopped", P),
        ("ProcessStopped", P),
        ("3/3 ready", H),
        ("ReconcileSucceeded", H),
        ("Up and running", H),
        ("InSync", H),
    ],
)
def test_part_of_a_phrase_is_no_verdict(phrase, health):
    assert assess(widget({"state": phrase})).health == health


@pytest.mark.parametrize("reason", ["ProcessStopped", "Paused", "Hibernated", "NoErrors", "Disabled"])
@pytest.mark.parametrize("beside", [{}, {"phase": "Running"}, {"phase": "Paused"}, {"ready": True}])
def test_no_guess_overrules_ready_false(reason, beside):
    assert not assess(widget(having(f"Ready=False:{reason}", "Available=True", **beside))).ready


def test_what_was_told_to_stop_is_suspended():
    assert assess(widget({"phase": "Stopped"}, {"desiredState": "Stopped"})).health == S
    status = having("Ready=True", "Synced=False:ReconcilePaused")
    assert assess(widget(status, annotations={"crossplane.io/paused": "true"})).health == S
    assert assess(widget(status)).health == P


@pytest.mark.parametrize(
    "status",
    [
        None,
        having("Launched=True"),
        having("Launched=True", "Failed=False"),
        having("Initialized=True"),
        having("Progressing=False"),
        having("ReadyForDeletion=True"),
        having("Synced=True", phase="Zorbled"),
        {"phase": "Zorbled", "replicas": 1, "readyReplicas": 1},
        {"state": 2},
        {"replicas": 2, "updatedReplicas": 2},
    ],
)
def test_an_object_that_waits_for_lack_of_evidence_says_what_settles_it(status):
    verdict = assess(widget(status, {"replicas": 2} if "updatedReplicas" in (status or {}) else {}))
    assert verdict.health == P
    assert "gitsync.dev/ready-when" in verdict.message


@pytest.mark.parametrize(
    ("status", "spec"),
    [
        (having("Deployed=False", phase="Running"), {}),
        (having("Ready=True", "PodsHealthy=False:CrashLoop"), {}),
        (having("Ready=True:ReconcileFailed"), {}),
        (having(condition("Deployed=True", message="Waiting for pods")), {}),
        (having("Ready=True", reconciledGeneration=1), {}),
        ({"phase": "Running", "health": {"status": "Unhealthy"}}, {}),
        ({"phase": "Running", "components": {"db": {"state": "Failed"}}}, {}),
        ({"phase": "Running", "syncError": "no route"}, {}),
        ({"phase": "Running", "infrastructureReady": False}, {}),
        ({"phase": "Running", "readyNodes": 1}, {"size": 3}),
        ({"replicas": 3, "readyReplicas": 2, "updatedReplicas": 2}, {"replicas": 2}),
        ({"replicas": 1, "readyReplicas": 1, "currentRevision": "a", "updateRevision": "b"}, {}),
    ],
)
def test_a_good_word_does_not_hide_known_trouble(status, spec):
    assert not assess(widget(status, spec, generation=2)).ready


@pytest.mark.parametrize(
    "status",
    [
        having("Ready=True:NoError"),
        having("Ready=True:RecoveredFromFailure", "Launched=True", phase="Zorbled"),
        having("Ready=True", condition("CacheReady=False:Failed", severity="Info")),
        {"phase": "Running", "lastBackup": {"state": "Failed"}, "backupStatus": "Failed"},
    ],
)
def test_a_side_matter_does_not_hold_up_an_object_that_works(status):
    assert assess(widget(status)).health == H


@pytest.mark.parametrize(
    ("columns", "status", "health"),
    [
        ([shows("Ready")], having("Launched=True"), P),
        ([shows("Ready")], having("Available=True", phase="Running"), P),
        ([shows("Ready")], having("Launched=True", "Ready=True"), H),
        ([shows("Ready")], having("Failed=True"), D),
        ([shows("Ready", priority=1)], having("Configured=True"), P),
        ([shows("Ready"), shows("Synced")], having("Ready=True"), P),
        ([shows("Ready"), shows("Active"), shows("Degraded")], having("Ready=True", "Active=False"), H),
        ([shows("Launched", "READY")], having("Launched=True"), H),
        ([shows("Launched", "READY")], having("Launched=False", "Available=True"), P),
        ([shows("Drifted")], having("Drifted=True"), P),
        ([shows("Accepted")], having("Valid=True"), P),
        ([column("Ready", ".status.live", "boolean")], having("Configured=True"), P),
        ([column("Ready", ".status.live", "boolean")], having("Available=True", live=False), P),
        ([column("Ready", ".status.live", "boolean")], having("Launched=True", live=True), H),
        ([column("Ready", ".status.up")], {"up": "1/3", "phase": "Running"}, P),
        ([column("Status", ".status.db.step")], having("Configured=True", db={"step": "Zorbled"}), P),
        ([column("Status", ".status.db.step")], having("Ready=True", db={"step": "Failed"}), D),
        ([column("Status", ".status.message")], having("Configured=True"), H),
    ],
)
def test_printer_columns_say_what_to_wait_for(columns, status, health):
    assert judged(status, {"conditions": {}}, columns).health == health


@pytest.mark.parametrize(
    ("values", "phase", "health"),
    [
        ("Pending Launched Failed", "Launched", H),
        ("Pending Replicating Failed", "Replicating", H),
        ("Pending Launched Failed", "Pending", P),
        ("Pending Launched Failed", None, P),
        ("Pending Launched Fenced Failed", "Launched", P),
        ("Pending Replicating Fenced Failed", "Fenced", P),
        ("Pending Launched Ready", "Launched", P),
        ("Pending Created Ready", "Created", P),
        ("Pending Running Succeeded Failed", "Running", P),
        ("Pending Running Succeeded Failed", "Succeeded", H),
        ("Pending Running Failed", "Running", H),
    ],
)
def test_an_enum_says_which_phase_is_the_goal(values, phase, health):
    assert judged({"phase": phase}, {"phase": {"enum": values.split()}}).health == health


def test_an_enum_of_condition_types_that_has_ready_is_waited_for():
    fields = {"conditions": {"items": {"properties": {"type": {"enum": ["Configured", "Ready"]}}}}}
    assert judged(having("Configured=True"), fields).health == P


@pytest.mark.parametrize(
    ("fields", "awaited", "paths"),
    [(["conditions"], ("Ready",), []), (["conditions", "ready"], (), [("ready",)]), (["readyPods"], (), [])],
)
def test_a_table_s_column_with_a_description_is_read_by_its_name(fields, awaited, paths):
    status = {"properties": {name: {} for name in fields}}
    head = [{"name": "Ready", "type": "string", "description": "Whether it works"}]
    hints = hints_from(status, columns_from_table(status, head))
    assert (hints.awaited, [each.path for each in hints.fields]) == (awaited, paths)
