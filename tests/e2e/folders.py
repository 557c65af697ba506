"""Where a run keeps things."""

import os
from pathlib import Path

from gitsync.tools.locations import cache_dir

CHECKOUT = Path(__file__).resolve().parents[2]
# The variable is set inside the namespaces, where tests get a cache folder of their own.
CACHE = Path(os.environ.get("E2E_CACHE") or cache_dir() / "e2e")
DEBIAN = CACHE / "debian"
IMAGES = CACHE / "images"
LOGS = CACHE / "logs"
