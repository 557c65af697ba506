import subprocess
import sys

import pytest

from gitsync.health.assess import assess
from gitsync.health.rules import Rule, check_rule
from gitsync.health.schema import KindHints, hints_from_crd
from tests.health.objects import condition, crd, having, make, widget

READY_WHEN, FAILED_WHEN = "gitsync.dev/ready-when", "gitsync.dev/failed-when"
PHASES = Rule("status.phase == 'Up'", "self.status.phase == 'Broken'")


@pytest.mark.parametrize(
    ("status", "health", "said"),
    [
        ({"phase": "Up"}, "Healthy", "ready-when"),
        ({"phase": "Running", "message": "warming up"}, "Progressing", "warming up"),
        ({"phase": "Broken"}, "Degraded", "failed-when"),
        ({}, "Progressing", "phase is not there yet"),
        (None, "Progressing", "phase is not there yet"),
    ],
)
def test_a_rule_decides(status, health, said):
    verdict = assess(widget(status), rule=PHASES)
    assert (verdict.health, verdict.final) == (health, health == "Degraded")
    assert said in verdict.message


@pytest.mark.parametrize(
    "source",
    [
        "status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')",
        "status.?absent.orValue(1) == 1.0",
        "!has(status.absent) && kind.lowerAscii() == 'widget'",
        "report.passed",
    ],
)
def test_expressions_see_every_top_level_field(source):
    body = widget(having({"reason": "has no type"}, "Ready=True")) | {"report": {"passed": True}}
    assert assess(body, rule=Rule(source, None)).message == "Its ready-when rule is true"


def test_a_null_or_an_empty_list_is_not_there_yet():
    for source in (
        "status.inner.ok",
        "status.items[0].ok",
        "status.inner.exists(c, c.ok)",
        "status.inner > 1",
    ):
        assert assess(widget({"inner": None, "items": []}), rule=Rule(source, None)).health == "Progressing"


def test_the_object_outranks_the_app_which_outranks_the_crd():
    yes, no = Rule("true", None), Rule("false", None)
    assert assess(widget(annotations={READY_WHEN: "true"}), rule=no, hints=KindHints(True, no)).ready
    assert assess(widget(), rule=yes, hints=KindHints(True, no)).ready
    assert not assess(widget(having("Ready=True")), hints=KindHints(True, no)).ready
    assert assess(make("v1", "Service", {}, {"type": "LoadBalancer"}), rule=yes).ready


def test_failed_when_alone_leaves_readiness_to_the_next_in_line():
    marks = {FAILED_WHEN: "status.phase == 'Broken'"}
    assert assess(widget(having("Ready=True"), annotations=marks)).ready
    assert not assess(widget(having("Ready=False"), annotations=marks)).ready


def test_a_crds_rule_is_for_its_resources_and_not_for_itself():
    definition = crd({}, annotations={READY_WHEN: "status.phase == 'Up'"})
    assert assess(definition).ready
    assert not assess(widget({"phase": "Ready"}), hints=hints_from_crd(definition, "v1")).ready


@pytest.mark.parametrize("phase", ["Up", "Broken"])
@pytest.mark.parametrize(
    "stale", [{"observedGeneration": 1}, having(condition("Ready=True", observedGeneration=1))]
)
def test_a_stale_status_satisfies_no_rule(phase, stale):
    verdict = assess(widget({"phase": phase, **stale}, generation=2), rule=PHASES)
    assert (verdict.health, verdict.final) == ("Progressing", False)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("status.phase = 'Up'", "not valid CEL: line 1, column 14"),
        ("stauts.phase == 'Up'", "write status"),
        ("status.phase == Up", "undeclared reference to 'Up'"),
        ("isReady(status)", "undeclared reference to 'isReady'"),
        ("'Up'", "type string, not true or false"),
        ("true && " * 600 + "true", "limit is 4096"),
        ("(" * 100 + "true" + ")" * 100, "limit"),
        ("size(['a']" + ".map(a, a + a)" * 5 + ") > 0", "more than 8 times"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_expression_is_refused_in_plain_words(source, said):
    with pytest.raises(ValueError, match="The failed-when rule") as refusal:
        check_rule(Rule("true", source))
    assert said in str(refusal.value)
    assert len(str(refusal.value)) < 600


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("status.phase", "type string, not true or false"),
        ("status.phase > 1", "cannot be evaluated"),
        ("status.all.all(a, status.all.all(b, true))", "budget"),
        ("status.phase ==", "not valid CEL"),
    ],
)
def test_an_expression_that_does_not_fit_the_object_is_reported(source, said):
    verdict = assess(widget({"phase": "Up", "all": list(range(200))}), rule=Rule(source, None))
    assert verdict.health == "Unknown"
    assert said in verdict.message


def test_cel_is_not_imported_without_a_rule():
    script = (
        "import sys; from gitsync.health.assess import assess;"
        f"assess({widget(having('Ready=True'))}); print('cel_expr_python' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("source", "ready"),
    [
        ("sets.contains(status.zones, ['a'])", True),
        ("sets.contains(status.zones, ['a', 'c'])", False),
        ("sets.equivalent(status.zones, ['b', 'a', 'a'])", True),
        ("sets.intersects(status.zones, ['c'])", False),
        ("sets.intersects(status.absent, ['c'])", False),
        ("string(base64.decode(status.token)) == 'hi'", True),
        ("base64.encode(b'hi') == status.token", True),
        ("size(status.zones) > 1.5", True),
        ("size(status.zones) >= 2.5", False),
        ("optional.of(strings.quote('a')).hasValue()", True),
    ],
)
def test_expressions_written_for_flux_work(source, ready):
    verdict = assess(widget({"zones": ["a", "b"], "token": "aGk="}), rule=Rule(source, None))
    assert verdict.health == ("Healthy" if ready else "Progressing"), verdict.message
