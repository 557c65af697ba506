from pathlib import Path

import pytest

from gitsync.config.images import ImagePolicy
from gitsync.config.load import parse_settings
from gitsync.images.tags import Order, Reference, address_of
from gitsync.model.errors import UsageError

SIGNATURE = f"sha256-{'f' * 64}.sig"


@pytest.mark.parametrize(
    ("policy", "tags", "newest"),
    [
        ({"semver": "1.x"}, "1.9.0 1.10.0 2.0.0 1.11.0-rc.1 1.12 latest", "1.10.0"),
        ({"semver": ">=1.0.0-0"}, "v1.0.0 v1.1.0-rc.2 v1.1.0-rc.10", "v1.1.0-rc.10"),
        ({"semver": "1.x"}, "1.0.0 1.1.0_build.5", "1.1.0_build.5"),
        (
            {"semver": "1.x", "pattern": r"^(?P<v>[\d.]+)-alpine$"},
            "1.2.0-alpine 1.1.0-alpine 1.3.0",
            "1.2.0-alpine",
        ),
        ({"semver": "1.x", "exclude": [r"^1\.2\."]}, "1.1.0 1.2.0", "1.1.0"),
        ({"pattern": r"^build-\d+$"}, "build-9 build-10 other-11", "build-10"),
        ({"pattern": r"^\d+\.\d+$"}, "1.9 1.10", "1.10"),
        ({"pattern": r"^main-[0-9a-f]+-(\d+)$"}, "main-fff-99 main-aaa-100", "main-aaa-100"),
        ({"pattern": r"^(\w+)-(?P<ts>\d+)$"}, "z-1 a-2", "a-2"),
        ({"pattern": r"^(\d+)-(\d+)$", "extract": "${2}.$1"}, "9-1 1-2", "1-2"),
        ({"pattern": "", "order": "numerical"}, "1.9 1.10 latest", "1.9"),
        ({"pattern": "", "order": "alphabetical"}, f"a9 a10 {SIGNATURE}", "a9"),
        ({"pattern": "", "order": "numerical", "descending": True}, "3 20", "3"),
    ],
)
def test_the_newest_tag(policy, tags, newest):
    assert Order(ImagePolicy(name="web", image="web", **policy)).newest_first(tags.split())[0] == newest


def test_references_are_read_as_docker_reads_them():
    assert Reference.of("host:5000/web") == ("host:5000/web", "", "")
    assert Reference.of("host:5000/web:1@sha256:a") == ("host:5000/web", "1", "sha256:a")
    assert [address_of(each) for each in ("nginx", "acme/web", "localhost/web")] == [
        "oci://docker.io/nginx",
        "oci://docker.io/acme/web",
        "oci://localhost/web",
    ]


@pytest.mark.parametrize(
    ("entry", "policy", "said"),
    [
        ("", "image: web", ":5: imageUpdates[0].policies[0]: give semver or pattern"),
        ("", "image: 'web:1', semver: 1.x", "no scheme, credentials, tag or digest"),
        ("", "image: web, semver: newest", "is not a range"),
        ("", "image: web, pattern: '('", "not a regular expression"),
        ("", "image: web, pattern: '(a)(b)'", "several groups"),
        ("", "image: web, pattern: '(a)', extract: $ts", "no such group"),
        ("", "image: web, semver: 1.x, order: numerical", "a range has its own order"),
        ("", "image: web, semver: 1.x, minage: 1m", "did you mean minAge?"),
        (
            "ref: refs/tags/v1",
            "image: web, semver: 1.x",
            ":3: imageUpdates[0].ref: 'refs/tags/v1' is not a branch",
        ),
        ("path: ../x", "image: web, semver: 1.x", "leads out of the repository"),
        ("pullRequest: true", "image: web, semver: 1.x", "has no pull requests"),
        ("auth: {token: hunter2}", "image: web, semver: 1.x", "a secret does not belong in this file"),
    ],
)
def test_a_wrong_setting_is_refused_at_its_line(entry, policy, said):
    text = f"imageUpdates:\n- repo: file:///srv/deploy\n  {entry}\n  policies:\n  - {{name: web, {policy}}}\n"
    with pytest.raises(UsageError) as refusal:
        parse_settings(text.encode(), Path("gitsync.yaml"))
    assert said in str(refusal.value)
