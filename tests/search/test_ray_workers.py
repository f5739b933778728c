"""Against a real Ray cluster on loopback, which the test starts."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import runner
from runner.errors import InputError
from tests.processes import PYTHONPATH
from tests.search.sweeping import check_faults, write_sweep

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")]


@pytest.fixture
def address(monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Short, since Ray puts sockets in it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the clouds' metadata servers, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it on loopback
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        options = [
            *("--head", "--block", "--node-ip-address=127.0.0.1", f"--port={port}"),
            *("--disable-usage-stats", "--include-dashboard=false", f"--temp-dir={home}"),
            *("--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000"),
        ]
        with (log := Path(home, "log")).open("wb") as file:
            head = psutil.Popen(
                [sys.executable, "-um", "ray.scripts.scripts", "start", *options],
                env=os.environ | {"PYTHONPATH": PYTHONPATH},
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        try:
            deadline = time.monotonic() + 120
            while "runtime started" not in log.read_text():
                assert head.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield f"127.0.0.1:{port}"
        finally:
            for process in [*head.children(recursive=True), head] if head.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def test_a_sweep_with_every_fault_finishes_on_ray(tmp_path, monkeypatch, address):
    words = (f"sweep.ray={address}", "sweep.workers=auto")
    assert "its Ray worker was lost" in check_faults(tmp_path, monkeypatch, *words)


def test_an_address_with_no_cluster_is_refused_and_none_is_started(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "local"):
            with pytest.raises(InputError, match="cannot join the Ray cluster"):
                runner.sweep(write_sweep(tmp_path), f"sweep.ray={address}")
    assert not (tmp_path / "outputs").exists()
