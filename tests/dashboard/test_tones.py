import itertools

from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.record import Status
from gitsync.view.tones import TONE_OF, Tone, app_tone


def test_red_is_degraded_or_failed_and_green_is_synced_and_healthy():
    for health, sync, left_behind in itertools.product(Health, SyncStatus, (False, True)):
        tone = app_tone(Status(health=health, sync=sync, left_behind=left_behind))
        assert (tone is Tone.FAILING) == (health == "Degraded" or sync == "Failed")
        assert (tone is Tone.HEALTHY) == ((health, sync, left_behind) == ("Healthy", "Synced", False))


def test_every_recorded_word_has_a_tone():
    assert {*Health, *SyncStatus, *Outcome} == TONE_OF.keys()
