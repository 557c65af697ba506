import random

import pytest

from gitsync.health.assess import assess
from gitsync.health.builtin import CHECKS
from gitsync.health.operators import catalogue
from gitsync.health.pods import pod_trouble
from gitsync.health.reading import MAX_MESSAGE
from gitsync.health.rules import Rule
from gitsync.health.schema import hints_from_crd
from gitsync.model.redact import protect
from tests.health.objects import condition, having, widget

KEYS = """
    conditions conditions type status reason message phase state observedGeneration generation replicas
    readyReplicas updatedReplicas desiredNodes updateRevision containerStatuses waiting terminated lastState
    exitCode loadBalancer ingress parents parentRef parentRefs annotations finalizers managedFields error
    ready versions updateStrategy gitsync.dev/ready-when
""".split()  # noqa: SIM905
WORDS = ["Ready", "True", "False", "Failed", "Progressing", "ProgressDeadlineExceeded", "CrashLoopBackOff"]
ODDITIES = [None, True, False, 0, 1, -1, 2**70, 1.5, "", "/", "²", "1/2", "é\x1b[2J\n", "long " * 400]
TYPES = [
    *CHECKS,
    *(rule["kinds"][0].split("/") for rule in catalogue()["rules"]),
    ("example.com", "Widget"),
    ("example.com", "Backup"),
]


def junk(chance, depth):
    shape = chance.random()
    if depth and shape < 0.5:
        return {key: junk(chance, depth - 1) for key in chance.sample(KEYS, 7)}
    if depth and shape < 0.65:
        return [junk(chance, depth - 1) for _ in range(3)]
    if depth and shape < 0.75:
        return [{key: junk(chance, 0) for key in ("type", "status", "reason", "message")} for _ in range(4)]
    return chance.choice(chance.choice([WORDS, ODDITIES]))


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_gets_a_short_clean_verdict(seed):
    chance = random.Random(seed)
    for group, kind in TYPES * 15:
        body = {part: junk(chance, 3) for part in ("metadata", "spec", "status")}
        body |= {"apiVersion": f"{group}/v1".lstrip("/"), "kind": kind}
        rule = chance.choice([None, None, None, Rule("status.phase == 'Ready'", "status.ready")])
        hints = chance.choice([None, hints_from_crd(body, "v1")])
        for verdict in filter(None, (assess(body, rule=rule, hints=hints), pod_trouble(body))):
            assert len(verdict.message) <= MAX_MESSAGE
            assert verdict.message.isprintable()
            assert verdict.health == "Degraded" or not verdict.final


def test_a_secret_is_hidden_even_where_the_message_is_cut():
    secret = "canary-health-" + "7" * 40
    protect(secret)
    verdict = assess(widget(having(condition("Ready=False", message="x" * 280 + secret))))
    assert "canary" not in verdict.message
