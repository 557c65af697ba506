"""Whatever `kubectl apply` accepts, gitsync converges on. `make faults` runs 2,000 such histories."""

from tests.differential.histories import Batch


def test_random_histories_end_as_under_kubectl(project):
    batch = Batch(project, range(40)).run(commits=3)
    assert not batch.findings, "\n".join(batch.findings)
    assert batch.counts["edits by others"] > 20
    assert batch.counts["made afresh"] < batch.counts["comparisons"] / 2
