import json

import pytest

from gitsync.model import versions
from tests.render.helpers import run

RANGES = """
* | x | 1 | 1.2 | 1.x | 1.X | 1.2.x | 1.*.* | v1.2 | 1.2.3 | =1.2.3 | = v1.2.3 | =1.2 | 1.2.3+build | 01.02.x
~1 | ~1.2 | ~1.2.3 | ~>1.2 | ~1.x | ~0.2 | ~* | ^1 | ^1.2 | ^1.2.3 | ^0 | ^0.0 | ^0.2 | ^0.2.3 | ^0.0.3 | ^1.x
>1 | >1.2 | >1.2.3 | >1.x | >=1.2 | =>1.2 | >= 1.2.3 | <2 | <1.3 | <1.2.3 | <1.x | <=1 | <=1.2 | =<1.2.3 | >=*
!=1.2.3 | !=1.2 | !=1.x | 1.x !=1.2.3 | 1.x, !=1.2.x | >=1.2 <2 | >=1.2,<2 | >= 1.2, < 1.4 | 0.x||2.x
1.2 - 1.4 | 1.2.3 - 2.0.0 | 1 - 2 | 0.2 - 1.2 || ^2 | ~0.2 || >=1.4 <2 || 10.x
>=1.0.0-0 | >=1.2.3-rc.2 | >1.2.3-rc.2 | <2.0.0-0 | ^1.2.3-0 | ~1.2.3-0 | ~1.2-0 | 1.x-0 | >=1.2-0 | *-0
>=1.0.0-0 <2.0.0 | >=1.0.0-0 <=1.2 | >=1.0.0-0 >1.2 | >=1.0.0-0 ^1.2 | >=1.0.0-0 || 0.x | 1.2.3-rc.2
>=1.0.0-0 !=1.2.3-rc.2 | >=0.0.0-0 1.x
"""
RANGES = [each.strip() for line in RANGES.strip().splitlines() for each in line.split(" | ")]
VERSIONS = """
0.0.0 0.0.3 0.0.4 0.1.0 0.2.2 0.2.3 0.2.9 0.3.0 1.0.0 1.1.9 1.2.0 1.2.2 1.2.3 v1.2.3 1.2.3+7 1.02.4 1.2.10
1.3.0 1.4.0 1.4.7 1.5.0 1.10.0 2.0.0 2.0.1 2.9.0 3.0.0 10.0.0 0.2.4-a 1.0.0-rc.1 1.2.0-rc.1 1.2.3-1 1.2.3-rc.2
1.2.3-rc.10 1.2.3-rc.x 1.2.4-alpha 1.3.0-beta-2 2.0.0-rc.1
""".split()  # noqa: SIM905


def test_ranges_allow_what_helm_allows(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: ranges, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text(json.dumps({"ranges": RANGES, "versions": VERSIONS}))
    (tmp_path / "templates/table.yaml").write_text(
        "kind: Table\n{{ range $r := .Values.ranges }}{{ range $v := $.Values.versions }}"
        "{{ if semverCompare $r $v }}#= {{ $r }}; {{ $v }}\n{{ end }}{{ end }}{{ end }}"
    )
    helms = {line for line in run("helm", "template", tmp_path).decode().splitlines() if line[:2] == "#="}
    ours = {
        f"#= {each}; {version}" for each in RANGES for version in VERSIONS if versions.allows(each, version)
    }
    assert len(helms) > len(RANGES)
    assert (sorted(ours - helms), sorted(helms - ours)) == ([], [])


@pytest.mark.parametrize(
    "text", ["", " ", "latest", "1.2.3.4", "1.x ||", ">=", "==1.2.3", "~=1.2", "1.x,", "1 -2", "1.x " * 100]
)
def test_what_is_no_range_is_refused(text):
    with pytest.raises(ValueError, match="is not a range"):
        versions.check_range(text)


@pytest.mark.parametrize(
    ("wanted", "pattern", "chosen"),
    [
        ("*", None, "v1.10.0"),
        ("~1.9", None, "1.9.0+2"),
        (">=1.0.0-0", None, "2.0.0-rc.10"),
        (">=1.0.0-0", "-beta", "2.0.0-beta"),
        ("3.x", None, None),
    ],
)
def test_the_newest_whole_version_wins(wanted, pattern, chosen):
    tags = "latest 3 3.1 1.9.0+2 1.9.0+1 v1.10.0 2.0.0-rc.10 2.0.0-rc.9 2.0.0-beta sha256-ab.sig"
    assert versions.newest(wanted, tags.split(), pattern) == chosen
