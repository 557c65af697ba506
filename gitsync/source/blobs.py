"""Downloads that are kept on disk: charts, and the parts of artifacts."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from gitsync.model.errors import ToolError

UNUSED_DAYS_KEPT = 30


def recall(file: Path) -> bytes | None:
    with suppress(OSError):
        data = file.read_bytes()
        file.touch()
        return data
    return None


def store(file: Path, data: bytes) -> None:
    """Also deletes what has long been unused in its folder."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(data)
        Path(draft.name).replace(file)
    except OSError as error:
        fix = "Set GITSYNC_CACHE_DIR to a writable folder."
        raise ToolError(f"Cannot keep a download in {file.parent}: {error.strerror}. {fix}") from None
    for other in file.parent.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - UNUSED_DAYS_KEPT * 86400:
                other.unlink()
