"""Against a real PostgreSQL on loopback, which the test starts."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import runner
from runner.cli.main import main
from runner.errors import InputError
from tests.processes import started
from tests.search.faulty import TARGET, entries
from tests.search.sweeping import summary_in, write_sweep

pytest.importorskip("psycopg")
pytestmark = pytest.mark.slow

PASSWORD = "hunter2-secret"


@pytest.fixture(scope="module")
def address():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *words):
            command = [Path(found).with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "me", "-A", "scram-sha-256", "--pwfile=password", "--no-sync")
        call("pg_ctl", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "-l", "log", "start")
        try:
            yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


def test_launches_share_a_study_and_one_takes_over_the_trial_of_one_that_dies(tmp_path, address):
    start_log, folder = tmp_path / "start_log", tmp_path / "out"
    own = [TARGET, f"algo.start_log='{start_log}'", "algo.stall_after=1", "log.console=plain"]
    path = write_sweep(tmp_path, overrides=own, trials=40, finalists=2, seeds=2, prune=False)
    words = [f"sweep={path}", f"sweep.storage={address}", "hydra.sweep.dir=out"]
    with started(tmp_path, words) as stalled:
        stalled.wait_for(lambda: entries(start_log))
        with (
            started(tmp_path, words) as one,
            started(tmp_path, [*words[:2], "hydra.sweep.dir=own"]) as two,
        ):
            one.wait_for(lambda: len(entries(start_log)) == 40)
            assert (
                len({rate for _, rate in entries(start_log)}) == 40
            )  # none is taken from the living
            os.kill(stalled.pid, 9)
            assert (one.status(), two.status()) == (0, 0), one.output + two.output
            assert PASSWORD not in one.output

    assert len(entries(start_log)) == 1 + 40 + 4
    assert len({pid for pid, _ in entries(start_log)}) == 3
    ours, theirs = summary_in(folder), summary_in(tmp_path / "own")
    assert [trial["state"] for trial in ours["trials"]] == ["finished"] * 40
    assert (ours["best"], ours["finalists"]) == (theirs["best"], theirs["finalists"])
    for a, b in zip(ours["trials"][1:], theirs["trials"][1:], strict=True):
        assert bool(a["folder"]) != bool(b["folder"])
    assert not [
        p for p in tmp_path.rglob("*") if p.is_file() and PASSWORD.encode() in p.read_bytes()
    ]


def test_a_resume_needs_the_password_again_and_another_config_cannot_join(
    tmp_path, address, monkeypatch, capsys
):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    path = write_sweep(tmp_path, trials=1)
    words = [f"sweep.storage={address}", "sweep.study=second"]
    folder = runner.sweep(path, *words).sweep_dir
    assert main(["resume", str(folder)]) == 2
    assert main(["resume", str(folder), words[0].replace("secret", "wrong")]) == 2
    said = capsys.readouterr().err
    assert said.count("Set PGPASSWORD") == 2
    assert "hunter2" not in said
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(runner.resume_sweep(folder, "sweep.trials=2").summary["trials"]) == 2
    with pytest.raises(InputError, match=r"made with algo\.gamma=0\.99 and not 0\.5"):
        runner.sweep(path, *words, "algo.gamma=0.5")
