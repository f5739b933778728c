"""What each launch of a run was started with: command, versions, hardware and code."""

import functools
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from runner import __version__
from runner.devices.cpu import cpu_name
from runner.devices.hardware import Hardware
from runner.devices.limits import usable_cores
from runner.storage.git_state import Checkout, checkout_at
from runner.storage.run_folder import FORMAT_VERSION, PROVENANCE, SUMMARY, write_json, write_whole

_PACKAGES = ("numpy", "gymnasium", "hydra-core", "safetensors", "wandb", "envpool", "pettingzoo")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 8  # a shorter value, such as "true", would be found everywhere


def machine(hardware: Hardware) -> dict[str, Any]:
    """One rank's."""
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
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value, "[removed]")
    return text


def _launches(folder: Path) -> int:
    names = (re.fullmatch(r"launch_(\d+)\.json", p.name) for p in (folder / PROVENANCE).glob("*"))
    return max((int(match[1]) for match in names if match), default=0)


def _path(folder: Path, launch: int, suffix: str) -> Path:
    (folder / PROVENANCE).mkdir(exist_ok=True)
    return folder / PROVENANCE / f"launch_{launch:03d}{suffix}"


def keep_summary(folder: Path) -> None:
    """Files the last launch's summary with it, since it no longer describes the run."""
    if (folder / SUMMARY).exists():
        (folder / SUMMARY).replace(_path(folder, _launches(folder), ".summary.json"))


def record(
    folder: Path,
    command: str,
    working_folder: Path,
    first_step: int,
    machines: Sequence[dict[str, Any]],
    notice: Callable[[str], None],
) -> None:
    """`machines` has an entry for each rank."""
    try:
        launch, checkout = _launches(folder) + 1, checkout_at(working_folder, notice)
        facts = {
            "format_version": FORMAT_VERSION,
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "first_step": first_step,
            "command": _without_secrets(command),
            # Not its arguments, which are the program's own and may hold anything.
            "program": sys.argv[0] if sys.argv else None,
            "working_folder": str(working_folder),
            "versions": _versions(),
            "hardware": list(machines),
            "git": checkout and _git(checkout, _path(folder, launch, ".diff")),
        }
        write_json(_path(folder, launch, ".json"), facts)
    except OSError as error:
        notice(f"the provenance could not be written: {error.strerror}")


def _git(checkout: Checkout, diff: Path) -> dict[str, Any]:
    if checkout.diff:
        text = _without_secrets(checkout.diff.decode(errors="surrogateescape"))
        write_whole(diff, text.encode(errors="surrogateescape"))
    return {
        "commit": checkout.commit,
        "branch": checkout.branch,
        "changed": checkout.changed,
        "diff": diff.name if checkout.diff else None,
        "untracked": checkout.untracked,
    }
