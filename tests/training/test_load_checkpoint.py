import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
import torch

import runner
from runner.algos.sac import SAC
from runner.cli.main import main
from runner.errors import InputError
from tests.envs.toys import Counter
from tests.storage.folders import (
    SMALL,
    checkpoints,
    format_1,
    records,
    rewrite,
    stopped,
    summary_of,
    untimed,
)
from tests.training.networks import with_network

ROOT = Path(__file__).parents[2]
PPO = (*SMALL, "total_steps=1024")
# The buffer wraps around both before and after the stop.
REPLAY = (*PPO, "algo.learning_starts=200", "algo.capacity=400", "algo.updates_per_step=0.03")
RUNS = {
    "rainbow": (*REPLAY, "algo=rainbow", "algo.target_interval=5", "policy.scaling.kind=running"),
    "sac": (*REPLAY, "algo=sac", "env.continuous=1", "algo.critic_hidden_size=8", "algo.n_step=2"),
    "categorical sac, overlapped": (
        *(*REPLAY, "algo=sac", "env.continuous=1", "env.length=3", "overlap=true", "algo.atoms=5"),
        *("algo.normalise_rewards=true", "algo.critic_kind=residual", "algo.policy_delay=2"),
    ),
    "td3, overlapped": (*REPLAY, "algo=td3", "env.continuous=1", "env.length=3", "overlap=true"),
    "pqn, overlapped": (*PPO, "algo=pqn", "overlap=true", "algo.normalise_rewards=true"),
    "mlp": (*PPO, "policy.scaling.kind=running", "algo.normalise_rewards=true", "algo.epochs=1.4"),
    "lstm": (*PPO, "policy=lstm", "policy.scaling.kind=auto", "env.continuous=1"),
    "mingru, overlapped": (*PPO, "policy=mingru", "overlap=true", "algo.priority_alpha=1"),
}


def assert_same_run(resumed, whole):
    for key in ("status", "steps", "calibration_steps", "weights_sha256", "best"):
        assert resumed.summary[key] == whole.summary[key]
    for ours, theirs in zip(untimed(resumed.run_dir), untimed(whole.run_dir), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "backend"),
    [*((name, "fused") for name in RUNS), ("rainbow", "torch"), ("mingru, overlapped", "torch")],
)
def test_a_run_that_is_stopped_moved_and_resumed_ends_like_one_that_never_stopped(
    train, tmp_path, backend, name
):
    words = (*RUNS[name], f"backend={backend}")
    whole = train(*words)
    assert whole.summary["backend"] == backend
    stopped(train, whole.summary["steps"] // 2, *words)
    assert summary_of(tmp_path / "run1")["weights_sha256"] != whole.summary["weights_sha256"]
    moved = (tmp_path / "run1").rename(tmp_path / "moved (é)")
    resumed = runner.resume(moved, *["threads=2"] * (backend == "fused"))
    assert_same_run(resumed, whole)
    assert not any("restart" in text or "rounds" in text for text in resumed.summary["notices"])
    assert not (tmp_path / "run1").exists()


def test_sacs_losses_across_a_sigterm_are_those_of_a_run_that_never_stopped(
    train, tmp_path, monkeypatch
):
    def update(self, index, progress, original=SAC.update):
        if index == 2:
            signal.raise_signal(signal.SIGTERM)
        original(self, index, progress)

    # One record covers the warm-up, which takes no gradient step, and both sides of the stop.
    words = (*RUNS["sac"], "backend=torch", "log.interval=1e9")
    whole = train(*words)
    with monkeypatch.context() as patch:
        patch.setattr(SAC, "update", update)
        assert main([f"config={whole.run_dir}", f"hydra.run.dir={tmp_path / 'cut'}"]) == 143
    assert summary_of(tmp_path / "cut")["steps"] == 384
    assert_same_run(runner.resume(tmp_path / "cut"), whole)


def test_a_resume_within_a_log_interval_keeps_its_episodes_and_torchs_random_numbers(train):
    words = (*with_network("Dropout"), "total_steps=1024", "log.interval=512")
    whole, cut = train(*words), train(*words, "checkpoint.interval=384")
    with pytest.raises(InputError, match=r"Dropout.*--allow-import"):
        runner.resume(checkpoints(cut.run_dir)[0])
    resumed = runner.resume(checkpoints(cut.run_dir)[0], allow_import=True)
    assert_same_run(resumed, whole)
    # 16 envs end an episode every 7 steps of their 64.
    assert [record["episodes"] for record in records(cut.run_dir)] == [16 * 4, 16 * 5]


def test_env_states_that_crash_the_env_are_refused(train, tmp_path):
    stopped(train, 512, "env=snake", "env.num_envs=16", "total_steps=2048")

    def with_garbage(tensors):
        return tensors | {"rank0.env.states": torch.full_like(tensors["rank0.env.states"], 0x7F)}

    rewrite(checkpoints(tmp_path / "run0")[-1], change_tensors=with_garbage)
    with pytest.raises(InputError, match="crash the env's code, with SIG"):
        runner.resume(tmp_path / "run0")


def test_a_python_env_restarts_its_episodes_with_new_seeds_and_an_empty_recurrent_state(
    train, tmp_path
):
    seeds, states = [], []

    class Watched(Counter):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed, options=options)

    words = ("env.num_envs=2", "env.workers=0", "algo.horizon=4", "algo.minibatch_size=8")
    rest = ("total_steps=24", "policy=lstm", "backend=torch", "threads=1", "eval.episodes=0")
    stopped(train, 8, *words, *rest, "policy.scaling.kind=none", env=Watched)
    with pytest.raises(InputError, match="env=FUNCTION"):
        runner.resume(tmp_path / "run0")
    first, seeds[:] = {*seeds} - {None, 0}, []

    def watch(module, inputs):
        if type(module).__name__ == "Recurrent":
            states.append(inputs[1].abs().sum().item())

    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        notices = runner.resume(tmp_path / "run0", env=Watched).summary["notices"]
    assert any("unfinished episodes restart" in text for text in notices)
    assert len(first) == len({*seeds} - first - {None, 0}) == 2
    assert states[0] == 0 < max(states)
    assert [record["step"] for record in records(tmp_path / "run0")] == [8, 16, 24]


def test_a_replay_buffer_does_not_join_a_cut_episode_to_the_next(train):
    words = ("algo=dqn", "env.num_envs=1", "env.workers=0", "algo.horizon=2", "total_steps=2")
    cheap = ("backend=torch", "algo.capacity=1000", "eval.episodes=0", "policy.scaling.kind=none")
    first = train(*words, *cheap, env=Counter)
    runner.resume(first, "total_steps=6", env=Counter)
    with safetensors.safe_open(checkpoints(first.run_dir)[-1], "pt") as file:
        ended, episodes = (
            file.get_tensor(f"rank0.algo.replay.{n}")[:6] for n in ("ended", "episodes")
        )
    # Its episodes last three steps, and the first was cut after two.
    assert (ended.tolist(), episodes.tolist()) == ([0, 1, 0, 0, 1, 0], [0, 0, 1, 1, 1, 2])


def test_another_versions_env_bytes_are_not_used_and_another_backend_is_announced(tmp_path):
    folder = format_1(tmp_path)
    rewrite(checkpoints(folder)[-1], lambda found: found | {"runner_version": "0.0.0"})
    summary = runner.resume(folder, "total_steps=22000", "backend=torch").summary
    assert (summary["backend"], summary["steps"]) == ("torch", 22528)
    assert "restart, because runner 0.0.0 saved the envs" in summary["notices"][1]
    assert "from the fused backend on cpu" in summary["notices"][2]


def test_state_that_does_not_fit_is_named(tmp_path):
    folder = format_1(tmp_path)
    rewrite(
        checkpoints(folder)[-1], dict, lambda t: t | {"rank0.algo.optimiser.first": torch.ones(2)}
    )
    with pytest.raises(InputError, match=r"optimiser.first is float32 \[2\] there.*init_from"):
        runner.resume(folder, "total_steps=22000")
    assert summary_of(folder)["status"] == "finished"


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_weights_and_metrics():
    run = ("env=probe", *SMALL, "total_steps=4096", "log.interval=384", "checkpoint.interval=256")
    script = [sys.executable, "-m", "scripts.check_kills", "--kills=3", *run]
    done = subprocess.run(script, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.stdout.startswith("ok: 3 kills"), done.stderr
