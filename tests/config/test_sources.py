from pathlib import Path

import pytest

from gitsync.config.load import parse_settings
from gitsync.model.errors import UsageError
from gitsync.model.yamltext import dump_yaml

GIT, OCI = "https://git.example.com/acme/deploy.git", "oci://registry.example.com/acme/shop"


def loaded(app, **top):
    body = {"apps": [{"name": "shop", "repo": GIT} | app], **top}
    return parse_settings(dump_yaml(body).encode(), Path("/etc/gitsync/gitsync.yaml")).apps[0]


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        ({"ref": "main", "semver": "1.x"}, "not both"),
        ({"semver": "latest"}, "is not a range"),
        ({"semver": "1.x", "tagFilter": "("}, "is not a regular expression"),
        ({"tagFilter": "rc"}, "give `semver` too"),
        ({"helm": {"repo": OCI, "chart": "a", "version": "newest"}}, "helm.version: 'newest' is not a range"),
        ({"repo": f"{OCI}:v1"}, "any tag in `ref`"),
        ({"repo": "oci://me:pw@registry.example.com/a"}, "credentials in `auth`"),
        ({"repo": OCI, "ref": "^1.0"}, "use `semver`"),
        ({"repo": OCI, "signedBy": {"gpgKeyFiles": ["a"]}}, "list its keys in cosignKeys"),
        ({"signedBy": {"cosignKeys": ["a"]}}, "cosignKeys are for an oci:// repo"),
    ],
)
def test_a_source_that_cannot_work_is_refused(app, cause):
    with pytest.raises(UsageError, match=cause):
        loaded(app)


def test_a_ref_and_a_range_replace_each_others_default():
    assert loaded({"semver": "1.x"}, defaults={"ref": "main"}).ref is None
    assert loaded({"ref": "main"}, defaults={"semver": "1.x", "tagFilter": "^v"}).followed == "main"


def test_a_mirror_needs_whole_addresses():
    with pytest.raises(UsageError, match="mirrors: both sides"):
        loaded({}, mirrors={"git.example.com": GIT})
