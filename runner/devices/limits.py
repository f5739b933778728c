"""The cores and memory that this process may use. A container's limits are respected."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from runner.errors import InputError

_SLOW_CLOCK = 0.85  # of the fastest core's


def _cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """Yields this process's cgroup (v1 or v2) and its ancestors, whose limits all apply."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield root / "sys/fs/cgroup" / (controller if controllers else "") / folder


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _numbers(*paths: Path) -> list[int]:
    """Returns the files' integers. A missing limit is written as `max` or -1, and is skipped."""
    return [int(word) for path in paths for word in _read(path).split() if word.isdigit()]


def usable_cores(root: Path = Path("/")) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu", root):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match _numbers(*(folder / name for name in names)):
            case [quota, period]:
                # Round down: threads that spin past the quota get the whole process throttled.
                cores = min(cores, max(1, quota // period))
    return cores


def fast_cores(root: Path = Path("/")) -> int:
    """Counts the machine's performance cores. If all its cores are alike, that is all of them."""
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.logicalcpu"]
        answer = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        return int(answer or os.cpu_count() or 1)
    clocks = _numbers(*(root / "sys/devices/system/cpu").glob("cpu*/cpufreq/cpuinfo_max_freq"))
    return sum(clock > _SLOW_CLOCK * max(clocks) for clock in clocks) or os.cpu_count() or 1


def usable_memory(root: Path = Path("/")) -> int:
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    for folder in _cgroup_folders("memory", root):
        limits += _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")
    return min(limits)


def require_memory(needed: int, keys: str, free: int | None = None, what: str = "memory") -> None:
    free = usable_memory() if free is None else free
    if needed > free:
        raise InputError(
            f"this needs about {needed / 1e9:,.1f} GB of {what}, "
            f"and {free / 1e9:,.1f} GB are free. Lower {keys}."
        )


def peak_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    # Linux's getrusage would count the parent's memory from before exec.
    for line in _read(Path("/proc/self/status")).splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
