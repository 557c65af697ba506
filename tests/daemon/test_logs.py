import json
import logging
import subprocess
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gitsync.daemon import logs
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import Commit
from gitsync.model.events import (
    Alert,
    AlertKind,
    Fetched,
    Notice,
    ObjectWritten,
    Rendered,
    SyncFinished,
    SyncStarted,
    Waiting,
)
from gitsync.model.objects import ObjectId
from gitsync.model.redact import protect
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict

REPO = "https://git.example.com/acme/deploy.git"
COMMIT = Commit("a1b2c3d" + "0" * 33, "author", "subject")
WEB = ObjectId("apps", "Deployment", "shop", "web")
STARTED = SyncStarted("shop", REPO, COMMIT, {Action.UPDATE: 1}, 12)
FINISHED = SyncFinished(
    app="shop",
    repo=REPO,
    commit=COMMIT,
    outcome=Outcome.HEALTHY,
    sync=SyncStatus.SYNCED,
    health=Health.HEALTHY,
    message="",
    written={Action.UPDATE: 1},
    unchanged=12,
    seconds=5.0,
    steps={"apply": 0.12345},
    unready={},
)
SCALED = Change(WEB, Action.UPDATE, (FieldChange("spec.replicas", "5", "2", "kubectl"),), drift=True)
DRIFT = Alert(AlertKind.DRIFT, "shop", REPO, COMMIT, "Reverted", datetime.now(UTC), (SCALED,))


def waiting(health, message):
    return Waiting("shop", 13, {WEB: Verdict(health, message)})


@pytest.fixture
def logged(capsys, monkeypatch):
    """Gives the lines that events become, and puts the process's logging back afterwards."""
    for owner, name in ((sys, "unraisablehook"), (threading, "excepthook"), (logging, "raiseExceptions")):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {name: logging.getLogger(name).level for name in ("", "gitsync", *logs._LIBRARIES)}

    def run(*events, format="json", level="info"):
        listener = logs.configure_logging(format, level)
        for event in events:
            event() if callable(event) else listener(event)
        out, err = capsys.readouterr()
        assert out == ""
        return [json.loads(line) for line in err.splitlines()] if format == "json" else err.splitlines()

    yield run
    logging.captureWarnings(False)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


def test_a_sync_reads_as_one_line_for_each_event(logged):
    lines = logged(
        Fetched(REPO, 0.1),
        Rendered("shop", 13, 0.2),
        STARTED,
        ObjectWritten("shop", WEB, Action.UPDATE),
        Notice("shop", "skipped notes.yaml"),
        waiting(Health.PROGRESSING, "1 of 2 pods updated"),
        FINISHED,
        DRIFT,
        replace(DRIFT, kind=AlertKind.FAILED, message="one\n  two", changes=(), causes=((WEB, "no image"),)),
        format="text",
        level="debug",
    )
    assert [line.partition(" ")[2] for line in lines] == [
        f"DEBUG   Fetched {REPO}",
        "DEBUG   shop: Rendered in 0.2s (objects 13)",
        "INFO    shop: Syncing a1b2c3d (update 1, unchanged 12)",
        "INFO    shop: Update Deployment shop/web",
        "INFO    shop: skipped notes.yaml",
        "INFO    shop: 12 of 13 ready. Deployment shop/web: 1 of 2 pods updated",
        "INFO    shop: Sync of a1b2c3d: healthy after 5s (update 1, unchanged 12)",
        "WARNING shop: Drift at a1b2c3d. Reverted. Deployment shop/web (spec.replicas by kubectl)",
        "ERROR   shop: Failed at a1b2c3d. one | two. Deployment shop/web: no image",
    ]


def test_json_lines_carry_fields_to_search_by(logged):
    module = logging.getLogger("gitsync.daemon.main")
    event, record = logged(FINISHED, lambda: module.info("%d%% done", 5, extra={"app": "shop"}))
    assert datetime.fromisoformat(event.pop("time")).tzinfo == UTC
    assert event == {
        "level": "info",
        "app": "shop",
        "message": "Sync of a1b2c3d: healthy after 5s (update 1, unchanged 12)",
        "event": "SyncFinished",
        "repo": REPO,
        "revision": COMMIT.revision,
        "author": "author",
        "outcome": "healthy",
        "sync": "Synced",
        "health": "Healthy",
        "written": {"update": 1},
        "unchanged": 12,
        "seconds": 5.0,
        "steps": {"apply": 0.123},
    }
    assert (record["app"], record["message"], record["logger"]) == ("shop", "5% done", module.name)


def test_routine_and_repeats_are_debug(logged):
    failed = replace(FINISHED, outcome=Outcome.FAILED, written={}, message="bad")
    expected = [
        (replace(FINISHED, written={Action.UPDATE: 0}), "debug"),
        (Fetched(REPO, 1, "refused"), "warning"),
        (Fetched(REPO, 1), "debug"),
        (Fetched(REPO, 2, "refused"), "debug"),
        (Notice("shop", "kept"), "info"),
        (Notice("shop", "kept"), "debug"),
        (Notice("blog", "kept"), "info"),
        (waiting(Health.PROGRESSING, "1 of 3"), "info"),
        (waiting(Health.PROGRESSING, "2 of 3"), "debug"),
        (waiting(Health.DEGRADED, "crashed once"), "warning"),
        (waiting(Health.DEGRADED, "crashed twice"), "debug"),
        (STARTED, "info"),
        (waiting(Health.DEGRADED, "crashed once"), "warning"),
        (failed, "error"),
        (failed, "debug"),
        (replace(failed, message="worse"), "error"),
    ]
    events, levels = zip(*expected, strict=True)
    assert tuple(line["level"] for line in logged(*events, level="debug")) == levels
    assert [line["level"] for line in logged(*events, level="error")] == ["error", "error"]


def test_what_lasts_is_said_again_later(logged, monkeypatch):
    monkeypatch.setattr(logs, "REPEAT_SECONDS", 0)
    assert len(logged(Notice("shop", "kept"), Notice("shop", "kept"))) == 2


@pytest.mark.parametrize("format", ["json", "text"])
def test_any_text_stays_one_bounded_line_without_secrets(logged, format):
    protect("first\nlog-secret")
    texts = [
        "first\nlog-secret",
        "https://u:log-secret@host",
        "\x1b[2J\r\n%s\udcff",
        "x" * 7990 + "first\nlog-secret" * 9000,
    ]
    lines = logged(*(Notice("shop", text) for text in texts), format=format)
    assert len(lines) == len(texts)
    for line in map(str, lines):
        assert len(line) < 16_000
        assert not any(part in line for part in ("first", "log-secret", "\x1b", "\\x1b"))


@pytest.mark.parametrize("level", ["info", "debug"])
def test_exceptions_and_warnings_are_redacted_and_libraries_are_quiet(level):
    program = f"""
import logging, threading, warnings
from gitsync.daemon.logs import configure_logging
from gitsync.model.redact import protect
protect("hunter-two")
configure_logging("json", {level!r})
def fail(*_): raise ValueError("hunter-two")
for name in ("httpx", "apscheduler.scheduler", "aiohttp.client", "git.cmd", "watchdog.observers"):
    logging.getLogger(name).warning("chatter")
warnings.warn("hunter-two")
thread = threading.Thread(target=fail); thread.start(); thread.join()
type("Leaky", (), dict(__del__=fail))()
try: fail()
except ValueError: logging.getLogger("gitsync.daemon").exception("A poll failed")
logging.getLogger("gitsync.daemon").error("%d", "hunter-two")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert "hunter-two" not in done.stderr
    assert "UserWarning: ***" in lines[0]["message"]
    assert [line["message"] for line in lines[1:]] == [
        f"A {what} failed: ValueError at <string>:7: ***" for what in ("thread", "clean-up", "poll")
    ]
    assert ("Traceback" in done.stderr) == (level == "debug")
