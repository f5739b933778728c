"""Tests several ranks as real processes on loopback, started by torchrun or with its variables."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

import runner
from runner.errors import InputError
from runner.extension import native
from tests.building import assert_same_weights
from tests.marks import mostly_long
from tests.processes import PYTHONPATH, has_records, limit_files, started
from tests.storage import folders

pytestmark = pytest.mark.slow
PLAIN = ("device=cpu", "log.curve=false", "threads=1")
ENDLESS = ("env=probe", "total_steps=1e12", "log.interval=1")
LOOPBACK = {"USE_LIBUV": "0"} | {
    "linux": {"GLOO_SOCKET_IFNAME": "lo"},
    "darwin": {"GLOO_SOCKET_IFNAME": "lo0"},
}.get(sys.platform, {})


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def torchrun(folder, *words):
    layout = ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--nproc-per-node=2"]
    with subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *layout, "-m", "runner", *words],
        cwd=folder,
        env=os.environ | LOOPBACK | {"PYTHONPATH": PYTHONPATH},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output = job.communicate(timeout=300)[0]
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(job.pid).children(recursive=True):
                    child.kill()
            job.kill()
    assert job.returncode == 0, output
    return output


@contextmanager
def ranks(folder, *commands, nodes=False, prepare=None):
    """A rank for each command. As `nodes`, all but the leader work in a folder of their own."""
    shared = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    count, running = len(commands), []
    with ExitStack() as stack:
        for index, words in enumerate(commands):
            place = {"RANK": index, "WORLD_SIZE": count}
            place |= {
                "LOCAL_RANK": 0 if nodes else index,
                "LOCAL_WORLD_SIZE": 1 if nodes else count,
            }
            here = folder.with_name(f"{folder.name}-{index}") if nodes and index else folder
            here.mkdir(exist_ok=True)
            variables = shared | {name: str(value) for name, value in place.items()}
            running.append(stack.enter_context(started(here, words, prepare, **variables)))
        yield running


def outputs_of(folder, *commands, status=0, **keywords):
    with ranks(folder, *commands, **keywords) as running:
        statuses, outputs = [rank.status() for rank in running], [rank.output for rank in running]
    assert statuses == [status] * len(commands), outputs
    return outputs


def run_folder(folder):
    (only,) = folder.glob("outputs/*/*")
    return only


def summary_of(folder):
    return folders.summary_of(run_folder(folder))


@pytest.mark.long
def test_torchrun_resumes_two_ranks_which_solve_breakout_with_equal_weights_in_one_folder(tmp_path):
    begun = outputs_of(
        tmp_path, *[[*PLAIN, "recipe=breakout/steady", "stop.after_seconds=1e-9"]] * 2
    )[0]
    words = begun.partition(": torchrun --nproc-per-node=2 -m runner ")[2].splitlines()[0].split()
    output = torchrun(tmp_path, *words, "stop.after_seconds=null", "wandb=offline")
    summary = summary_of(tmp_path)
    assert summary["eval_return"] >= 850
    assert (summary["ranks"], summary["collective"], summary["backend"]) == (2, "gloo", "fused")
    assert summary["weights_sha256_by_rank"] == [summary["weights_sha256"]] * 2
    assert 4_000_000 <= summary["steps"] < 4_000_000 + 512 * 32
    assert output.count("finished:") == output.count("resumed at step 16,384") == 1
    assert len(list(run_folder(tmp_path).glob("wandb/offline-run-*"))) == 1


@pytest.mark.parametrize(("backend", "count"), [("fused", 2), ("torch", 3)])
def test_updates_on_several_ranks_equal_those_on_the_joined_batch(tmp_path, train, backend, count):
    # One minibatch, since each rank shuffles its own part. Ranks with equal envs would fail this.
    task = ("env=probe", "env.length=3", "env.actions=5", "env.num_envs=24", "algo.horizon=7")
    update = (
        "algo.minibatch_size=168",
        "algo.epochs=2",
        "total_steps=336",
        "algo.optimiser.epsilon=1e-4",
    )
    same = (*task, *update, "policy.scaling.kind=running", f"backend={backend}")
    outputs_of(tmp_path, *[[*PLAIN, *same]] * count)
    alone = train(*same)
    assert_same_weights(run_folder(tmp_path), alone)
    shared, whole = (folders.records(path)[0] for path in (run_folder(tmp_path), alone.run_dir))
    for name in ("step", "episodes", "episode_return", "loss", "entropy", "gradient_norm"):
        assert shared[name] == pytest.approx(whole[name], rel=1e-4)


@pytest.mark.parametrize(
    "words",
    [
        ("env=cartpole", "algo=rainbow"),
        ("env=pendulum", "algo=sac", "algo.atoms=11", "algo.normalise_rewards=true"),
        pytest.param(("env=pendulum", "algo=td3"), marks=pytest.mark.long),
    ],
)
def test_two_ranks_learn_from_their_own_buffers_with_equal_weights(tmp_path, words):
    outputs_of(tmp_path, *[[*PLAIN, *words, "total_steps=2000", "algo.learning_starts=500"]] * 2)
    summary, record = summary_of(tmp_path), folders.records(run_folder(tmp_path))[-1]
    assert summary["weights_sha256_by_rank"] == [summary["weights_sha256"]] * 2
    assert record["updates"] > 20
    assert record["replay_size"] == summary["steps"] / 2


@pytest.mark.long
def test_pqn_on_two_ranks_equals_pqn_on_the_joined_batch(tmp_path, train):
    task = ("env=probe", "env.length=3", "env.actions=5", "env.banned=1", "env.num_envs=24")
    update = ("algo=pqn", "algo.horizon=7", "algo.minibatch_size=168", "total_steps=336")
    same = (*task, *update, "algo.optimiser.epsilon=1e-4", "policy.scaling.kind=running")
    outputs_of(tmp_path, *[[*PLAIN, *same]] * 2)
    assert_same_weights(run_folder(tmp_path), train(*same))


def test_two_nodes_solve_cartpole_with_equal_weights_though_they_round_differently(tmp_path):
    task = [*PLAIN, "env=cartpole"]
    other = [*task, f"instruction_set={native.instruction_sets()[-1]}", "precision=tf32"]
    outputs = outputs_of(tmp_path, task, other, nodes=True)
    summary = summary_of(tmp_path)
    assert summary["solved"]
    assert summary["weights_sha256_by_rank"] == [summary["weights_sha256"]] * 2
    assert "note: rank 1: cpu computes in float32" in outputs[0]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and limits")
def test_a_signal_to_one_node_stops_both_and_they_resume_exactly_with_no_shared_disk(tmp_path):
    task = (*PLAIN, "env=probe", *folders.SMALL, "policy=lstm", "algo.schedule=constant")
    task += (
        "algo.normalise_rewards=true",
        "log.interval=640",
        "eval.episodes=2",
        "eval.interval=999",
    )
    with ranks(
        tmp_path, *[[*task, "total_steps=1e12", "hydra.run.dir=cut"]] * 2, nodes=True
    ) as both:
        both[0].wait_for(has_records(tmp_path))
        psutil.Process(both[1].pid).terminate()
        assert [rank.status() for rank in both] == [143, 143], both[0].output
    total = f"total_steps={folders.summary_of(tmp_path / 'cut')['steps'] + 1280}"
    with pytest.raises(InputError, match="the state of 2 ranks, and not of 1"):
        runner.resume(tmp_path / "cut")

    again = [["resume", "cut", total]] * 2
    for output in outputs_of(tmp_path, *again, nodes=True, prepare=limit_files, status=1):
        assert "error: cannot write" in output
    outputs_of(tmp_path, *again, nodes=True)
    outputs_of(tmp_path, *[[*task, total, "hydra.run.dir=whole"]] * 2, nodes=True)
    cut, whole = (tmp_path / name for name in ("cut", "whole"))
    assert folders.summary_of(cut)["weights_sha256"] == folders.summary_of(whole)["weights_sha256"]
    for ours, theirs in zip(folders.untimed(cut), folders.untimed(whole), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-7)
    assert not list(tmp_path.with_name(f"{tmp_path.name}-1").iterdir())


def test_nodes_with_different_configs_are_refused(tmp_path):
    for output in outputs_of(tmp_path, [*PLAIN, "seed=1"], [*PLAIN, "seed=2"], status=2):
        assert "error: rank 1 and rank 0 differ in seed" in output
    assert list(tmp_path.iterdir()) == []


def test_a_taken_folder_ends_every_rank_and_uneven_shares_are_announced(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    outputs = outputs_of(tmp_path, *[[*PLAIN, "hydra.run.dir=.", "env.num_envs=77"]] * 2, status=2)
    assert all("already holds a run" in output for output in outputs)
    assert "".join(outputs).count("env.num_envs=77 becomes 78") == 1
    assert (tmp_path / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize("end", mostly_long([psutil.Process.kill, psutil.Process.suspend]))
def test_a_rank_that_dies_or_hangs_ends_the_other_with_a_message(tmp_path, end):
    # Only a fork starts quickly enough for a short timeout.
    words = (*PLAIN, *ENDLESS, f"rank_timeout={4 if sys.platform == 'linux' else 20}")
    with ranks(tmp_path, words, words, nodes=True) as (leader, follower):
        leader.wait_for(has_records(tmp_path))
        end(psutil.Process(follower.pid))
        assert leader.status() == 1
        assert "error: rank 0 lost contact with another rank" in leader.output
    assert summary_of(tmp_path)["status"] == "failed"
