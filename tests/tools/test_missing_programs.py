import os
import subprocess
import sys
from pathlib import Path

import pytest

NEEDY = """\
from tests.support.programs import need

def test_needs_promtool():
    need("promtool", path="/nonexistent")

def test_needs_what_is_there():
    need("chromium", "git")
"""


@pytest.mark.parametrize(("ci", "status", "outcome"), [("", 0, "1 skipped"), ("true", 1, "1 failed")])
def test_a_missing_program_is_named_at_the_end_and_fails_only_ci(tmp_path, ci, status, outcome):
    (tmp_path / "test_needy.py").write_text(NEEDY)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    summary = done.stdout.partition("missing programs")[2]
    assert "run: scripts/install_promtool.sh  (tests not run: 1)" in summary
    assert "chromium" not in summary
    assert outcome in summary and "1 passed" in summary
    assert done.returncode == status
