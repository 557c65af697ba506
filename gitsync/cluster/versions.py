"""The versions of Kubernetes that gitsync is tested on."""

import re

OLDEST = (1, 30)


def why_unsupported(version: str) -> str:
    """Empty for a version that is new enough, or that says nothing of the kind."""
    found = re.match(r"v?(\d+)\.(\d+)", version)
    if not found or (int(found[1]), int(found[2])) >= OLDEST:
        return ""
    return f"the cluster runs Kubernetes {version}, and gitsync needs {OLDEST[0]}.{OLDEST[1]} or later"
