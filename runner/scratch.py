"""A temporary folder inside a folder that the user chose."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """On Windows, `tempfile` retries without end where an ACL refuses it. This tries once."""
    (folder := parent / f".partial{uuid.uuid4().hex[:12]}").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
