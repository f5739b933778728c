"""The examples in the docs of release b8868d1, and its C++ env template, still run."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import runner
from runner.cli.main import main
from tests.agents.formats.running import compile_c
from tests.releases.material import CODE, EXAMPLES, copied
from tests.storage.folders import records, summary_of

TINY = [
    *("device=cpu", "threads=1", "log.console=quiet", "log.curve=false", "total_steps=128"),
    *("env.num_envs=4", "algo.horizon=16", "algo.minibatch_size=32"),
    *("eval.episodes=4", "eval.max_steps=20"),
]


@pytest.fixture
def results(monkeypatch):
    """Gives each `runner.train` call a tiny budget, and collects its result."""
    train, results = runner.train, []

    def briefly(*overrides, **keywords):
        in_process = ["env.workers=0"] * ("env" in keywords)
        results.append(train(*overrides, *TINY, *in_process, **keywords))
        return results[-1]

    monkeypatch.setattr(runner, "train", briefly)
    return results


@pytest.fixture
def breakout_run():
    return copied("runs/ppo_discrete_finished", "RUN")


def example(name):
    """Runs the example, and returns its variables."""
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def command(words):
    assert main(words.split()) == 0


def trained(words):
    assert main([*words.split(), *TINY, "hydra.run.dir=run"]) == 0
    return Path("run")


@pytest.mark.parametrize(("name", "envs"), [("readme", 64), ("policies_recurrent", 8)])
def test_a_trained_agent_steps_a_vector_env(results, name, envs):
    assert example(name)["rewards"].shape == (envs,)
    (result,) = results
    assert result.eval_return == summary_of(result.run_dir)["eval_return"]


@pytest.mark.parametrize(("name", "runs"), [("extending_callback", 1), ("envs_factory", 2)])
def test_a_callback_or_a_factory_trains_to_the_end(results, name, runs):
    example(name)
    assert [result.summary["ended_by"] for result in results] == ["total_steps"] * runs


def test_a_native_env_is_made_through_gymnasium():
    made = example("envs_gymnasium")
    observation, _ = made["env"].reset(seed=0)
    assert made["envs"].reset()[0].shape == (64, *observation.shape)


def test_the_replay_buffer_works_by_itself():
    made = example("replay_buffer")
    assert (len(made["buffer"]), made["buffer"].rejected) == (800, 0)
    assert made["loss"].isfinite()


def test_a_policy_and_an_algorithm_of_ones_own_train_from_the_command_line():
    policy = "policy._target_=my_policy.Residual policy.width=64"
    run = trained(f"{policy} algo._target_=my_algo.GentlePPO algo.logit_weight=0.003")
    assert records(run)[-1]["logits"] > 0
    assert runner.load(run, allow_import=True).policy.network.encoder.out_features == 64


def test_a_registered_env_is_trained_and_scored(capsys):
    run = trained("env=gym env.id=corridor:Corridor-v0 env.kwargs.length=8 env.workers=0")
    capsys.readouterr()
    command(f"eval {run} eval.episodes=3 seed=7 --json --allow-import")
    score = json.loads(capsys.readouterr().out)
    assert (score["episodes"], score["mean"]) == (3, -score["mean_length"])


def test_a_run_is_played_into_a_gif(breakout_run):
    command("play RUN -o best.gif --episodes 2 --width 64 seed=7 eval.greedy=true eval.max_steps=5")
    with Image.open("best.gif") as gif:
        assert gif.width == 64


def test_the_torch_and_onnx_exports_choose_as_the_agent_does(breakout_run):
    expected = runner.load("RUN").act(np.zeros((8, 118), np.float32), greedy=True).tolist()
    command("export RUN --format torch")
    assert example("agents_torch")["actions"].tolist() == expected
    pytest.importorskip("onnxruntime")
    command("export RUN")
    assert example("agents_onnx")["actions"].tolist() == expected


def test_a_c_program_includes_the_export(breakout_run):
    command("export RUN --format c")
    compile_c(shutil.copy(EXAMPLES / "main.c", "."), "-o", "main")
    printed = subprocess.run(["./main"], capture_output=True, check=True).stdout
    assert int(printed) == runner.load("RUN").act(np.zeros(118, np.float32), greedy=True)


@pytest.mark.slow
def test_the_cpp_template_compiles_trains_and_draws():
    shutil.copy(CODE / "my_env.hpp", ".")
    run = trained("env=cpp env.source=my_env.hpp env.speed=0.05")
    assert summary_of(run)["status"] == "finished"

    envs = runner.make_vec("my_env.hpp", 8, speed=0.05, render_mode="rgb_array")
    before = envs.reset()[0].copy()
    after, rewards, *_ = envs.step(np.ones(8, np.int64))  # to the right
    playing = rewards < 0  # an env that reached the goal has already been reset
    assert playing.any()
    moved = np.minimum(before[playing, 0] + 0.05, 1)
    np.testing.assert_allclose(after[playing, 0], moved, atol=1e-6)
    assert envs.render()[0].shape == (200, 200, 3)
