"""Imports the compiled C++ module, with a clear error if it is missing or out of date."""

import hashlib
import os
import sys
from pathlib import Path

from runner.errors import InputError

_BUILD = f"Run `make` in the checkout, or `{Path(sys.executable).name} -m pip install .` there."

try:
    import _runner_native as native
except ModuleNotFoundError:
    raise InputError(f"runner's C++ module is not built for this Python. {_BUILD}") from None

__all__ = ["native"]

_PACKAGE = Path(__file__).resolve().parent
# The C++ headers. They are inside an installed package, and beside it in a checkout.
INCLUDE = _PACKAGE / "include" if (_PACKAGE / "include").is_dir() else _PACKAGE.parent / "native"


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    named = os.environ.get("RUNNER_CACHE")
    return Path(named or Path(base or Path.home() / ".cache", "runner")).absolute()


def source_digest(folder: Path) -> str:
    """Hashes the C++ sources in the same way as native/cmake/generate.cmake."""
    sources = [*folder.rglob("*.hpp"), *folder.rglob("*.cpp")]
    digests = sorted(hashlib.sha256(source.read_bytes()).hexdigest() for source in sources)
    return hashlib.sha256(";".join(digests).encode()).hexdigest()


_sources = _PACKAGE.parent / "native"
if (_sources / "_runner_native.pyi").exists() and source_digest(_sources) != native.source_digest:
    raise InputError(f"the C++ in {_sources} has changed since it was built. {_BUILD}")
