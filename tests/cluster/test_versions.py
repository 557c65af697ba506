import pytest

from gitsync.cluster import versions
from gitsync.model.events import Notice
from tests.support.manifests import config_map


@pytest.mark.parametrize(
    ("version", "is_too_old"),
    [
        ("v1.29.15-eks-5308cf7", True),
        ("v1.9.0", True),
        ("v1.30.0", False),
        ("v1.100.1+k3s1", False),
        ("", False),
    ],
)
def test_versions_before_the_oldest_are_unsupported(version, is_too_old):
    assert bool(versions.why_unsupported(version)) == is_too_old


def test_a_sync_says_so_at_its_start(project, monkeypatch):
    monkeypatch.setattr(versions, "OLDEST", (1, 99))
    project.synced(config_map("a"))
    first = next(each for each in project.events if isinstance(each, Notice))
    assert "gitsync needs 1.99 or later" in first.message
