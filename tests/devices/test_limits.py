import os

import pytest

from runner.devices.limits import usable_cores, usable_memory

V1 = "4:memory:/job\n2:cpu,cpuacct:/job\n"


def machine(root, cgroup, files):
    for name, text in {"../../../proc/self/cgroup": cgroup, **files}.items():
        path = (root / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


@pytest.fixture(autouse=True)
def host_with_64_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "12800000 100000\n"}, 64),
        ("0::/a/b\n", {"a/cpu.max": "350000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/job/cpu.cfs_quota_us": "-1\n", "cpu/job/cpu.cfs_period_us": "100000\n"}, 64),
        ("", {}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, cgroup, files, cores):
    assert usable_cores(machine(tmp_path, cgroup, files)) == cores


def test_the_affinity_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 9})
    assert usable_cores(tmp_path) == 3


def test_a_run_with_a_quota_of_two_cpus_takes_two_threads(tmp_path, monkeypatch, train):
    root = machine(tmp_path, "0::/\n", {"cpu.max": "200000 100000\n"})
    monkeypatch.setattr(usable_cores, "__defaults__", (root,))
    assert train("threads=auto", "total_steps=1").summary["threads"] == 2


@pytest.mark.parametrize(
    ("cgroup", "name"), [("0::/\n", "memory.max"), (V1, "memory/job/memory.limit_in_bytes")]
)
def test_a_containers_limit_bounds_the_memory(tmp_path, cgroup, name):
    assert usable_memory(machine(tmp_path, cgroup, {name: "1000000\n"})) == 1_000_000
