"""The state of the git checkout that a run is started in. It only reads."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_SECONDS = 10
_MOST_DIFF_BYTES = 10_000_000
_MOST_NAMES = 200
_KEY_FILES = (
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".netrc",
    "*.pem",
    "*.key",
    "id_rsa",
    "id_ed25519",
)


@dataclass(frozen=True)
class Checkout:
    commit: str | None  # None before the first
    branch: str
    changed: bool  # whether any tracked file differs from the commit
    diff: bytes
    untracked: list[str]  # their names only


def checkout_at(folder: Path, notice: Callable[[str], None]) -> Checkout | None:
    """None outside a checkout."""
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return None
    try:
        status = _git(folder, "status", "--porcelain=v2", "--branch", "--no-renames", "-z")
        lines = [os.fsdecode(line) for line in status.split(b"\0") if line]
        headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        commit = None if headers["branch.oid"] == "(initial)" else headers["branch.oid"]
        changed = any(not line.startswith(("# ", "? ")) for line in lines)
        diff = _diff(folder, notice) if commit and changed else b""
    except (OSError, subprocess.SubprocessError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or b"").partition("\n")[0]
        notice(f"the git commit and diff are not recorded: {said or error}")
        return None
    untracked = [line[2:] for line in lines if line.startswith("? ")]
    return Checkout(commit, headers["branch.head"], changed, diff, untracked[:_MOST_NAMES])


def _diff(folder: Path, notice: Callable[[str], None]) -> bytes:
    # Whatever the user's settings are, `git apply` must take it.
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
    paths = (":/", *(f":(top,exclude,glob)**/{name}" for name in _KEY_FILES))
    diff = _git(folder, "-c", "diff.relative=false", "diff", *plain, "HEAD", "--", *paths)
    if len(diff) > _MOST_DIFF_BYTES:
        notice(f"the git diff is not recorded, because it has {len(diff) / 1e6:.0f} MB")
        return b""
    return diff


def _git(folder: Path, *words: str) -> bytes:
    return subprocess.run(
        ["git", "--no-optional-locks", *words],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SECONDS,
        check=True,
    ).stdout
