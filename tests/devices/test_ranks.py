"""Real processes under real torchrun, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import runner
from runner.extension import native
from tests.building import assert_close

pytestmark = pytest.mark.slow
ENDLESS = ("env=probe", "total_steps=1e12", "log.interval=1")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def started(folder, layout, overrides):
    loopback = {"linux": {"GLOO_SOCKET_IFNAME": "lo"}, "darwin": {"GLOO_SOCKET_IFNAME": "lo0"}}
    variables = {"PYTHONPATH": str(Path(__file__).parents[2]), "USE_LIBUV": "0"}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", *layout]
    with subprocess.Popen(
        [*launcher, "-m", "runner", "device=cpu", "log.curve=false", *overrides],
        cwd=folder,
        env=os.environ | variables | loopback.get(sys.platform, {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()


def torchrun(folder, *overrides, ranks=2, succeeds=True):
    with started(
        folder, [f"--nproc-per-node={ranks}", f"--master-port={free_port()}"], overrides
    ) as job:
        output = job.communicate(timeout=300)[0]
    assert (job.returncode == 0) == succeeds, output
    return output


@contextmanager
def two_nodes(folder, first, second):
    layout = ["--nnodes=2", "--nproc-per-node=1", f"--master-port={free_port()}"]
    with (
        started(folder, [*layout, "--node-rank=0"], ["threads=1", *first]) as leader,
        started(folder, [*layout, "--node-rank=1"], ["threads=1", *second]) as follower,
    ):
        yield leader, follower


def run_folder(folder):
    (only,) = folder.glob("outputs/*/*")
    return only


def summary_of(folder):
    return json.loads((run_folder(folder) / "summary.json").read_text())


def test_two_ranks_solve_breakout_with_equal_weights_in_one_folder(tmp_path):
    output = torchrun(tmp_path, "wandb=offline")
    summary = summary_of(tmp_path)
    assert summary["eval_return"] >= 850
    assert (summary["ranks"], summary["collective"], summary["backend"]) == (2, "gloo", "fused")
    assert summary["weights_sha256_by_rank"] == [summary["weights_sha256"]] * 2
    assert 4_000_000 <= summary["steps"] < 4_000_000 + 512 * 32
    assert output.count("finished:") == 1
    assert len(list(run_folder(tmp_path).glob("wandb/offline-run-*"))) == 1


@pytest.mark.parametrize(("backend", "ranks"), [("fused", 2), ("torch", 3)])
def test_updates_on_several_ranks_equal_those_on_the_joined_batch(tmp_path, train, backend, ranks):
    # One minibatch, since each rank shuffles its own part. Ranks with equal envs would fail this.
    task = ("env=probe", "env.length=3", "env.actions=5", "env.num_envs=24", "algo.horizon=7")
    fit = (
        "algo.minibatch_size=168",
        "algo.epochs=2",
        "total_steps=336",
        "algo.optimiser.epsilon=1e-4",
    )
    same = (*task, *fit, "policy.scaling.kind=running", f"backend={backend}")
    torchrun(tmp_path, *same, ranks=ranks)
    alone = train(*same)
    expected = runner.load(alone).policy.state_dict()
    for name, actual in runner.load(run_folder(tmp_path)).policy.state_dict().items():
        assert_close(actual, expected[name], 1e-3)
    shared, whole = (
        json.loads((folder / "metrics.jsonl").read_text().splitlines()[0])
        for folder in (run_folder(tmp_path), alone.run_dir)
    )
    for name in ("step", "episodes", "episode_return", "loss", "entropy", "gradient_norm"):
        assert shared[name] == pytest.approx(whole[name], rel=1e-4)


def test_two_nodes_solve_breakout_with_equal_weights_though_they_round_differently(tmp_path):
    narrowest = f"instruction_set={native.instruction_sets()[-1]}"
    with two_nodes(tmp_path, [], [narrowest, "precision=tf32"]) as nodes:
        outputs = [node.communicate(timeout=300)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], outputs
    summary = summary_of(tmp_path)
    assert summary["eval_return"] >= 850
    assert summary["weights_sha256_by_rank"] == [summary["weights_sha256"]] * 2
    assert "note: rank 1: cpu computes in float32" in outputs[0]


def test_nodes_with_different_configs_are_refused(tmp_path):
    with two_nodes(tmp_path, ["seed=1"], ["seed=2"]) as nodes:
        for node in nodes:
            assert "error: rank 1 and rank 0 differ in seed" in node.communicate(timeout=120)[0]
    assert list(tmp_path.iterdir()) == []


def test_a_taken_folder_ends_every_rank_and_uneven_shares_are_announced(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    output = torchrun(tmp_path, "hydra.run.dir=.", "env.num_envs=77", succeeds=False)
    assert "already holds a run" in output
    assert "lost contact" not in output
    assert output.count("env.num_envs=77 becomes 78") == 1
    assert (tmp_path / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize("end", [psutil.Process.kill, psutil.Process.suspend])
def test_a_rank_that_dies_or_hangs_ends_the_other_with_a_message(tmp_path, end):
    overrides = (*ENDLESS, "rank_timeout=10")
    with two_nodes(tmp_path, overrides, overrides) as (leader, follower):
        deadline = time.monotonic() + 120
        while not any(path.stat().st_size for path in tmp_path.glob("outputs/*/*/metrics.jsonl")):
            assert time.monotonic() < deadline
            assert leader.poll() is None, leader.stdout.read()
            time.sleep(0.1)
        end(psutil.Process(follower.pid).children(recursive=True)[-1])
        output = leader.communicate(timeout=60)[0]
    assert leader.returncode != 0
    assert "error: rank 0 lost contact with another rank" in output
    assert summary_of(tmp_path)["status"] == "failed"
