"""An app that has never had an object is not green for having none."""

import pytest

from gitsync.model.errors import ManifestError
from tests.support.manifests import config_map

EMPTY_LIST = "{apiVersion: v1, kind: List, items: []}"


@pytest.mark.parametrize(
    ("files", "held"),
    [
        ({"app/main.jsonnet": "{}", "app/lib/a.libsonnet": "{}"}, "lib/, main.jsonnet"),
        ({"app/values.yaml": "replicas: 3"}, "values.yaml"),
        ({"app/a.yaml": "# nothing yet"}, "a.yaml"),
        ({"app/kustomization.yaml": "namePrefix: a-", "app/a.yaml": [config_map("a")]}, "a.yaml"),
        ({"app/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}"}, "Chart.yaml"),
    ],
)
def test_a_first_sync_with_no_objects_fails_and_says_what_the_path_held(project, files, held):
    project.repo.commit(files)
    for _ in range(2):
        result = project.sync()
        assert result.outcome == "failed"
        assert f"app holds {held}" in result.message
    with pytest.raises(ManifestError, match="no Kubernetes object"):
        project.diff()


@pytest.mark.parametrize(
    "files",
    [
        {"app/a.yaml": EMPTY_LIST},
        {"app/a.json": "[]"},
        {"app/kustomization.yaml": "resources: []"},
        {"app/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: []"},
        {"app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": EMPTY_LIST},
    ],
)
def test_an_explicit_empty_list_is_allowed(project, files):
    project.repo.commit(files)
    assert project.sync().outcome == "healthy"


def test_an_app_that_is_emptied_is_held(project):
    project.synced(config_map("a"))
    project.commit()
    assert project.sync().outcome == "held"
