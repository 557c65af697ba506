"""How often `gitsync health` agrees with Argo CD's per-kind scripts on ready versus not ready.

GITSYNC_CORPUS=DIR python benchmarks/health.py [--misses]
"""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from gitsync.health.assess import assess


@dataclass(frozen=True)
class Score:
    healthy: int
    unready: int
    called_unready: int
    called_healthy: int

    @property
    def agreement(self):
        return 1 - (self.called_unready + self.called_healthy) / (self.healthy + self.unready)

    def __str__(self):
        too_soon = _share(self.called_healthy, self.unready)
        too_strict = _share(self.called_unready, self.healthy)
        return f"{self.healthy + self.unready:5}  {self.agreement:9.1%}  {too_soon:>22}  {too_strict:>22}"


def _share(part, whole):
    return f"{part / whole:.1%} ({part}/{whole})"


def load_cases(corpus):
    cases = map(json.loads, (corpus / "health" / "open.jsonl").read_text().splitlines())
    scored = ("Healthy", "Progressing", "Degraded")
    return [case for case in cases if case["expected"] in scored and not _lacks_only_metrics(case)]


def _lacks_only_metrics(case):
    """Argo CD calls such an autoscaler degraded; gitsync does not let it block, by design."""
    failed = re.findall(r"Failed[A-Za-z]+", json.dumps(case["object"]))
    return (
        case["kind"] == "HorizontalPodAutoscaler"
        and bool(failed)
        and all(re.fullmatch(r"FailedGet\w*Metrics?", reason) for reason in failed)
    )


def by_command(cases):
    objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": [case["object"] for case in cases]})
    command = [Path(sys.executable).with_name("gitsync"), "health", "-", "-o", "json"]
    done = subprocess.run(command, input=objects, stdout=subprocess.PIPE, text=True, timeout=120, check=False)
    return [row["health"] in ("Healthy", "Suspended") for row in json.loads(done.stdout)]


def by_general_rules(cases):
    with mock.patch("gitsync.health.assess.by_operator", return_value=None):
        return [assess(case["object"]).ready for case in cases]


def score(cases, answers):
    pairs = [(case["expected"] == "Healthy", ready) for case, ready in zip(cases, answers, strict=True)]
    healthy = sum(expected for expected, _ in pairs)
    return Score(healthy, len(pairs) - healthy, pairs.count((True, False)), pairs.count((False, True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--misses", action="store_true", help="list the cases that disagree")
    arguments = parser.parse_args()
    if not os.environ.get("GITSYNC_CORPUS"):
        parser.error("set GITSYNC_CORPUS to the folder that holds health/open.jsonl")
    cases = load_cases(Path(os.environ["GITSYNC_CORPUS"]))
    answers, general = by_command(cases), by_general_rules(cases)
    print(f"{'':38}Cases  Agreement  Unready called healthy  Healthy called unready")
    print(f"{'gitsync health':38}{score(cases, answers)}")
    print(f"{'without operators.yaml':38}{score(cases, general)}")
    for case, ready in zip(cases, answers, strict=True):
        if arguments.misses and ready != (case["expected"] == "Healthy"):
            print(f"expected {case['expected']}: {case['case']}")


if __name__ == "__main__":
    main()
