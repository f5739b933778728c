"""The compiled module, with a clear error where it is missing or older than its sources."""

import hashlib
import sys
from pathlib import Path

from runner.errors import InputError

_BUILD = f"Run `make` in the checkout, or `{Path(sys.executable).name} -m pip install .` there."

try:
    import _runner_native as native
except ModuleNotFoundError:
    raise InputError(f"runner's C++ module is not built for this Python. {_BUILD}") from None

__all__ = ["native"]


def source_digest(folder: Path) -> str:
    """As native/cmake/generate.cmake computes it."""
    sources = [*folder.rglob("*.hpp"), *folder.rglob("*.cpp")]
    digests = sorted(hashlib.sha256(source.read_bytes()).hexdigest() for source in sources)
    return hashlib.sha256(";".join(digests).encode()).hexdigest()


_sources = Path(__file__).parent.parent / "native"
if (_sources / "_runner_native.pyi").exists() and source_digest(_sources) != native.source_digest:
    raise InputError(f"the C++ in {_sources} has changed since it was built. {_BUILD}")
