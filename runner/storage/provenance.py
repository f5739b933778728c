"""Records what each launch of a run started with: its command, versions, hardware and git state."""

import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from runner import __version__, reuse
from runner.devices.cpu import cpu_name
from runner.devices.hardware import Hardware
from runner.devices.limits import usable_cores
from runner.storage.run_folder import (
    FORMAT_VERSION,
    PROVENANCE,
    SUMMARY,
    write_atomically,
    write_json,
)

_PACKAGES = ("numpy", "gymnasium", "hydra-core", "safetensors", "wandb", "envpool", "pettingzoo")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8  # a shorter value, such as "true", would be found everywhere
_ENV_FILES = (".env", ".env.*", "*.env", ".envrc")
_KEY_FILES = (".netrc", "*.pem", "*.key", "id_rsa", "id_ed25519")
_MAX_DIFF_BYTES = 10_000_000
_MAX_UNTRACKED = 200


def machine(hardware: Hardware) -> dict[str, Any]:
    import psutil

    return {
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": cpu_name(),
        "usable_cores": usable_cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "threads": hardware.threads,
        "instruction_set": hardware.instruction_set,
        "device": f"{hardware.learner.device} ({hardware.learner.model()})",
        "inference_device": f"{hardware.actor.device} ({hardware.actor.model()})",
    }


def archive_summary(folder: Path) -> None:
    """Moves the last launch's summary into provenance/, since it no longer describes the run."""
    if (folder / SUMMARY).exists():
        (folder / SUMMARY).replace(_path(folder, _launches(folder), ".summary.json"))


def record(
    folder: Path,
    command: str,
    working_folder: Path,
    first_step: int,
    machines: Sequence[dict[str, Any]],  # one for each rank
    notice: Callable[[str], None],
) -> None:
    try:
        launch = _launches(folder) + 1
        facts = {
            "format_version": FORMAT_VERSION,
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "first_step": first_step,
            "command": _without_secrets(command),
            "program": sys.argv[0],  # its arguments may hold secrets
            "working_folder": str(working_folder),
            "versions": _versions(),
            "hardware": list(machines),
            "git": _git_state(working_folder, _path(folder, launch, ".diff"), notice),
        }
        write_json(_path(folder, launch, ".json"), facts)
    except OSError as error:
        notice(f"the provenance could not be written: {error.strerror}")


@functools.cache
def _versions() -> dict[str, str | None]:
    found = {"runner": __version__, "python": platform.python_version()}
    found |= {"torch": str(torch.__version__)}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return {**found, "cuda": torch.version.cuda}


def _without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET_LENGTH and _SECRET_NAME.search(name):
            text = text.replace(value, "[removed]")
    return text


def _launches(folder: Path) -> int:
    names = (re.fullmatch(r"launch_(\d+)\.json", p.name) for p in (folder / PROVENANCE).glob("*"))
    return max((int(match[1]) for match in names if match), default=0)


def _path(folder: Path, launch: int, suffix: str) -> Path:
    (folder / PROVENANCE).mkdir(exist_ok=True)
    return folder / PROVENANCE / f"launch_{launch:03d}{suffix}"


def _git_state(folder: Path, diff_path: Path, notice: Callable[[str], None]) -> object:
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return None
    try:
        # A worker keeps running the code that it imported for its first job.
        state, diff = reuse.once(("git", folder), lambda: _ask_git(folder))
    except (OSError, subprocess.SubprocessError) as error:
        message = os.fsdecode(getattr(error, "stderr", None) or b"").partition("\n")[0]
        notice(f"the git commit and diff are not recorded: {message or error}")
        return None
    if len(diff) > _MAX_DIFF_BYTES:
        notice(f"the git diff is not recorded, because it has {len(diff) / 1e6:.0f} MB")
    elif diff:
        text = _without_secrets(diff.decode(errors="surrogateescape"))
        write_atomically(diff_path, text.encode(errors="surrogateescape"))
    return state | {"diff": diff_path.name if 0 < len(diff) <= _MAX_DIFF_BYTES else None}


def _ask_git(folder: Path) -> tuple[dict[str, Any], bytes]:
    status = _git(folder, "status", "--porcelain=v2", "--branch", "--no-renames", "-z")
    lines = [os.fsdecode(line) for line in status.split(b"\0") if line]
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit = None if headers["branch.oid"] == "(initial)" else headers["branch.oid"]
    changed = any(not line.startswith(("# ", "? ")) for line in lines)
    state = {
        "commit": commit,
        "branch": headers["branch.head"],
        "changed": changed,
        "untracked": [line[2:] for line in lines if line.startswith("? ")][:_MAX_UNTRACKED],
    }
    return state, _diff(folder) if commit and changed else b""


def _diff(folder: Path) -> bytes:
    # These options override the user's settings, so that `git apply` accepts the diff.
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
    paths = (":/", *(f":(top,exclude,glob)**/{name}" for name in _ENV_FILES + _KEY_FILES))
    return _git(folder, "-c", "diff.relative=false", "diff", *plain, "HEAD", "--", *paths)


def _git(folder: Path, *words: str) -> bytes:
    command = ["git", "--no-optional-locks", *words]
    return subprocess.check_output(
        command, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=10
    )
