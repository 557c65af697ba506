from datetime import UTC, datetime

from gitsync.config.app import App
from gitsync.controller import pins
from gitsync.model.commit import Commit
from gitsync.state.record import Attempt, Status
from gitsync.state.requests import Pin, Requests, Resumption, Suspension

NOW = datetime.now(UTC)
APP = App(name="shop", repo="https://git.example.com/deploy.git", rollbackOnFailure=True)
FAILURE = Attempt(commit=Commit("bad"), started=NOW, outcome="failed", written={"update": 1})
FAILED = Status(render="of bad", healthy_revision="good", history=(FAILURE,))


def automatic_pin(*known):
    return pins.automatic_pin(*known, NOW)


def test_a_failure_pins_the_last_healthy_commit_until_the_app_renders_otherwise():
    pinned = FAILED.but(pin=automatic_pin(APP, FAILED, Requests(), "of bad"))
    assert pinned.pin.revision == "good"
    assert automatic_pin(APP, pinned, Requests(), None) == pinned.pin
    assert automatic_pin(APP, pinned, Requests(), "of the fix") is None
    assert automatic_pin(APP, pinned, Requests(resume=Resumption(failed_revision="bad")), "of bad") is None


def test_nothing_is_rolled_back_while_suspended_or_if_nothing_was_written():
    assert automatic_pin(APP, FAILED, Requests(suspend=Suspension(since=NOW)), "of bad") is None
    assert automatic_pin(APP, FAILED.but(history=(FAILURE.but(written={}),)), Requests(), "of bad") is None


def test_only_a_commit_in_the_history_can_be_asked_for():
    assert pins.pinned_attempt(FAILED, Requests(pin=Pin(revision="bad")), None, NOW) == FAILURE
    assert pins.pinned_attempt(FAILED, Requests(pin=Pin(revision="never run")), None, NOW) is None


def test_a_bad_commit_is_rolled_back_even_if_one_that_wrote_nothing_superseded_it():
    history = (FAILURE.but(commit=Commit("worse"), written={}), FAILURE.but(outcome="superseded"))
    assert automatic_pin(APP, FAILED.but(render="", history=history), Requests(), None).revision == "good"
