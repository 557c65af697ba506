"""`make faults`: 2,000 histories. Its name keeps it out of the suite."""

import time
from collections import Counter

import pytest

from tests.differential.histories import Batch
from tests.support.project import Project
from tests.support.repo import Repo

HISTORIES, BATCH, COMMITS = 2000, 250, 4


@pytest.mark.timeout(3600)
def test_a_long_run_ends_as_under_kubectl(cluster, tmp_path):
    started, counts, findings = time.monotonic(), Counter(), []
    for first in range(0, HISTORIES, BATCH):
        folder = tmp_path / str(first)
        project = Project(cluster, cluster.new_namespace(), Repo(folder / "repo"), folder)
        batch = Batch(project, range(first, first + BATCH)).run(COMMITS)
        counts, findings = counts + batch.counts, findings + batch.findings
        print(
            *batch.findings,
            f"{counts['histories']} histories, {len(findings)} findings",
            sep="\n",
            flush=True,
        )
    print(f"{dict(counts)} in {(time.monotonic() - started) / 60:.0f} minutes")
    assert len(findings) == 0
