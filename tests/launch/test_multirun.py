"""`-m`: its table, and each of Hydra's launchers for real, where its extra is installed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec

import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from omegaconf import OmegaConf

import runner
from runner.cli.main import main
from runner.launch import demand, launchers
from runner.launch.demand import Demand
from runner.launch.job_list import Entry, JobList, Settings
from tests.launch.traps import TRAPPED, summary, with_traps
from tests.processes import PYTHONPATH, has_records, heed_ctrl_c

QUICK = ["-m", "env=probe", "device=cpu", "total_steps=2e4", "log.curve=false", "hydra.sweep.dir=m"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    yield from with_traps(tmp_path, monkeypatch)


def rows(out):
    """Of the tables: rank, job and return."""
    lines = [line.split() for line in out.splitlines()]
    return [tuple(w[:3]) for w in lines if w[3:] and w[1].isdecimal() and w[0] != "job"]


def test_the_table_ranks_the_jobs_and_one_that_diverges_stops_no_other(tmp_path, capsys):
    assert main([*QUICK, "threads=1", "log.console=quiet", "algo.learning_rate=1e12,0,0.01"]) == 1
    out, error = capsys.readouterr()
    idle, learnt = (summary(tmp_path / f"m/{job}")["eval_return"] for job in (1, 2))
    assert rows(out) == [("1", "2", f"{learnt:.5g}"), ("2", "1", f"{idle:.5g}"), ("-", "0", "-")]
    assert "finished  algo.learning_rate=0.01\n" in out
    assert "error: job 0 (algo.learning_rate=1000000000000.0): training diverged" in error


def test_a_report_counts_a_job_that_has_not_started_in_the_arm_of_its_other_seeds(tmp_path):
    assert main([*QUICK, "threads=1", "log.console=quiet", "seed=1,2"]) == 0
    shutil.rmtree(tmp_path / "m/0")
    runs = runner.read("m").runs
    assert [*zip(runs["seed"], runs["status"], strict=True)] == [
        (1, "not started"),
        (2, "finished"),
    ]
    assert runs["arm"].nunique() == 1


def test_each_env_has_a_ranking_of_its_own(capsys):
    assert main(["-m", *QUICK[2:], "env=probe,cartpole", "threads=1", "log.console=quiet"]) == 0
    assert [row[:2] for row in rows(capsys.readouterr().out)] == [("1", "0"), ("1", "1")]


def test_a_job_that_raises_dies_or_hangs_costs_only_itself_and_a_resume_retries_it(
    tmp_path, capsys
):
    words = [TRAPPED, "algo.trap=raise,die,hang,none", "multirun.hang_timeout=2"]
    assert main([*QUICK, "threads=1", *words]) == 1
    error = capsys.readouterr().err
    assert 'raise KeyError("a bug")' in error
    assert "job 1 (algo.trap=die): its process has died: it exited with status 7" in error
    assert "job 2 (algo.trap=hang): it hung" in error
    assert "KeyError" in (tmp_path / "m/0/traceback.txt").read_text()
    done = summary(tmp_path / "m/3")
    assert [*runner.read("m").runs["status"]] == ["failed"] * 3 + ["finished"]

    (tmp_path / "disarmed").touch()
    assert main(["resume", "m"]) == 2
    assert "--allow-import" in capsys.readouterr().err
    assert main(["resume", "m", "--allow-import", "multirun.hang_timeout=60"]) == 0
    weights = {summary(tmp_path / f"m/{job}")["weights_sha256"] for job in range(4)}
    assert weights == {done["weights_sha256"]}
    assert summary(tmp_path / "m/3") == done
    assert not [*tmp_path.glob("m/*/*.txt")]


def test_hydras_job_settings_and_callbacks_apply_to_each_job(tmp_path):
    words = [
        *("hydra.job.chdir=true", "hydra.output_subdir=.hydra", "+hydra.job.env_set.COLOUR=red"),
        *("+hydra.callbacks.log._target_=traps.Log", f"+hydra.callbacks.log.path='{tmp_path}/log'"),
        "hydra.sweep.subdir=${hydra.job.override_dirname}",
        "hydra.job.config.override_dirname.exclude_keys=[env,device,total_steps,log.curve]",
    ]
    assert main([*QUICK, "seed=4,5", "hydra/launcher=basic", *words]) == 0
    assert (tmp_path / "log").read_text().split("\n") == [
        *("start", "0 4 seed=4 red", "1 5 seed=5 red", "end", "")
    ]
    assert "- seed=5" in (tmp_path / "m/seed=5/.hydra/overrides.yaml").read_text()
    assert "- seed=4,5" in (tmp_path / "m/multirun.yaml").read_text()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("algo.gamma=0.9,7", "algo.gamma=7 is not allowed"),
        ("hydra/launcher=joblb", "Did you mean 'joblib'?"),
        ("hydra/launcher=basic,joblib", "one value"),
        ("hydra/sweeper=optuna", "use sweep=NAME"),
        ("hydra.launcher.n_jobs=2", "hydra/launcher="),
        ("algo.gamma=range(0.5,1.01,0.001)", "algo.gamma=1.009"),
        ("seed=range(1000000000)", "more than 100,000 jobs"),
        ("multirun.worker=2", "Did you mean 'multirun.workers'?"),
        ("multirun.pack=2", "without a hydra/launcher"),
    ],
)
def test_bad_input_is_refused_before_the_first_job(tmp_path, capsys, word, message):
    assert main([*QUICK, word]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "m").exists()


def test_a_launcher_that_is_not_installed_names_its_extra(monkeypatch, capsys):
    Plugins.instance()  # finds the installed launchers
    monkeypatch.delitem(
        ConfigStore.instance().repo["hydra"]["launcher"], "submitit_slurm.yaml", False
    )
    assert main([*QUICK, "hydra/launcher=submitit_slurm"]) == 2
    assert "pip install hydra-submitit-launcher" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "keys", "jobs", "threads", "crowded"),
    [
        ("joblib", {"n_jobs": -1}, 100, 1, False),
        ("joblib", {"n_jobs": -1}, 2, 4, False),
        ("joblib", {"n_jobs": 3}, 100, 2, False),
        ("joblib", {"n_jobs": 9}, 100, 1, True),
        ("submitit_local", {}, 4, 2, False),
        ("submitit_local", {}, 9, 1, True),
        ("submitit_slurm", {}, 100, None, False),
        ("ray", {"ray": {"remote": {}}}, 2, 1, False),
        ("ray", {"ray": {"remote": {"num_cpus": 4}}}, 2, 4, False),
    ],
)
def test_jobs_share_eight_cores(monkeypatch, name, keys, jobs, threads, crowded):
    monkeypatch.setattr(launchers, "usable_cores", lambda: 8)
    hydra, said = {"runtime": {"choices": {"hydra/launcher": name}}, "launcher": keys}, []
    launcher = launchers.launcher_of(OmegaConf.create({"hydra": hydra}), jobs, said.append)
    assert (launcher.threads, bool(said)) == (threads, crowded)


def test_short_jobs_share_a_pack_and_any_other_has_its_own():
    jobs = [Entry(n, "", [], base, {}, str(n)) for n, base in enumerate([0, 0, 0, 0, 1, 2, 0, 0])]

    def sizes(size="auto", least=1):
        return [*map(len, launchers.packed(jobs, size, Demand(seconds={0: 20, 1: 90}), least))]

    assert (sizes(), sizes(least=4), sizes(5)) == ([3, 1, 1, 1, 2], [2, 2, 1, 1, 2], [5, 3])


@pytest.mark.parametrize(
    ("jobs", "needs", "workers", "expected"),
    [
        (100, {}, "auto", (8, 1)),
        (2, {}, "auto", (2, 4)),
        (100, {"threads": 4}, "auto", (2, 4)),
        (100, {"memory": 5e9}, "auto", (3, 2)),
        (100, {"devices": 1}, "auto", (1, 8)),
        (100, {"memory": 5e9}, 4, (4, 2)),
    ],
)
def test_eight_cores_and_16_gb_decide_the_jobs_at_once(monkeypatch, jobs, needs, workers, expected):
    monkeypatch.setattr(demand, "usable_cores", lambda: 8)
    monkeypatch.setattr(demand, "usable_memory", lambda: 16e9)
    job_list, said = JobList([], [], Settings(workers), "", None), []
    assert demand.workers_and_threads(job_list, jobs, Demand(**needs), said.append) == expected
    assert bool(said) == (expected == (3, 2))


LAUNCHERS = {
    "joblib": ["hydra.launcher.n_jobs=2"],
    "submitit_local": [],
    "ray": [
        *(
            "+hydra.launcher.ray.init.num_cpus=2",
            "+hydra.launcher.ray.init.include_dashboard=false",
        ),
        "hydra.launcher.ray.init.address=local",
    ],
}


def launch(folder, launcher, *words):
    """In a process of its own, so that the launcher's workers end with it."""
    if not (
        find_spec("hydra_plugins")
        and find_spec(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    ):
        pytest.skip(f"needs the extra for {launcher}")
    # Without this file, Ray asks the clouds' metadata addresses even with its statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    variables = {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "PYTHONPATH": os.pathsep.join([PYTHONPATH, str(folder)]),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps it on loopback
    }
    words = [*QUICK, f"hydra/launcher={launcher}", *LAUNCHERS[launcher], *words]
    return subprocess.run(
        [sys.executable, "-m", "runner", *words],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX")
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launchers_job_equals_the_same_run_alone(tmp_path, train, launcher):
    done = launch(tmp_path, launcher, "algo.learning_rate=1e12,0.01")
    assert done.returncode == 1, done.stderr
    assert [row[:2] for row in rows(done.stdout)] == [("1", "1"), ("-", "0")], done.stderr
    assert "error: job 0 (algo.learning_rate=1000000000000.0): training diverged" in done.stderr
    alone, job = train("total_steps=2e4", "algo.learning_rate=0.01"), summary(tmp_path / "m/1")
    assert job["weights_sha256"] == alone.summary["weights_sha256"]
    assert job["threads"] == (1 if launcher == "ray" else max(1, launchers.usable_cores() // 2))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX")
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_job_whose_process_dies_stops_no_other(tmp_path, launcher):
    done = launch(tmp_path, launcher, "algo._target_=traps.Trapped", "algo.trap=die,a,b")
    assert done.returncode == 1, done.stderr
    assert sorted(row[1] for row in rows(done.stdout) if row[0] != "-") == ["1", "2"], done.stderr
    assert "error: job 0 (algo.trap=die): its process has died" in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_at_ctrl_c_joblibs_jobs_save_and_no_other_starts(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    words = [
        *QUICK,
        "total_steps=1e12",
        "seed=1,2,3",
        "hydra/launcher=joblib",
        *LAUNCHERS["joblib"],
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "runner", *words],
        env=os.environ | {"PYTHONPATH": PYTHONPATH},
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    ) as command:
        try:
            while not all(has_records(tmp_path / f"m/{job}")() for job in (0, 1)):
                assert command.poll() is None
                time.sleep(0.05)
            os.killpg(command.pid, signal.SIGINT)  # as a terminal does
            assert command.wait(120) == 130
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(command.pid, signal.SIGKILL)
    for ended in (summary(tmp_path / f"m/{job}") for job in (0, 1)):
        assert (ended["status"], ended["checkpoint_step"]) == ("stopped", ended["steps"])
    assert not (tmp_path / "m/2/config.yaml").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX")
def test_at_submitits_warning_a_pack_saves_is_requeued_and_ends_with_the_same_weights(
    tmp_path, train
):
    done = launch(tmp_path, "submitit_local", TRAPPED, "algo.trap=warn,none", "multirun.pack=2")
    assert done.returncode == 0, done.stderr
    stopped = json.loads((tmp_path / "m/0/provenance/launch_001.summary.json").read_text())
    assert (stopped["ended_by"], stopped["checkpoint_step"]) == ("SIGUSR2", stopped["steps"])
    weights = {summary(tmp_path / f"m/{job}")["weights_sha256"] for job in (0, 1)}
    assert weights == {train("total_steps=2e4").summary["weights_sha256"]}
