import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from torch.overrides import TorchFunctionMode

from runner.algos.ppo import PPO
from runner.devices.cpu import torch_threads
from runner.errors import TrainingError
from tests.storage.folders import SMALL, records, steps_saved, summary_of
from tests.training.networks import with_network


def test_a_run_leaves_its_folder(train, backend):
    result = train(f"backend={backend}", "total_steps=1e4", "log.interval=4096", "log.curve=true")
    folder, summary = result.run_dir, result.summary
    names = {"config.yaml", "metrics.jsonl", "summary.json", "curve.png"}
    names |= {"checkpoints", "provenance"}
    assert {path.name for path in folder.glob("[!.]*")} == names
    assert json.loads((folder / "summary.json").read_text()) == summary
    assert repr(yaml.safe_load((folder / "config.yaml").read_text())["total_steps"]) == "10000"
    expected = {
        "format_version": 1,
        "status": "finished",
        "steps": 10240,
        "backend": backend,
        "device": "cpu",
        "inference_device": "cpu",
        "parameters": 4 * 32 + 33 * 32 + 33 * 3,
        "eval_return": result.eval_return,
    }
    assert {key: summary[key] for key in expected} == expected
    assert summary["steps_per_second"] == pytest.approx(10240 / summary["train_seconds"])
    assert [(r["step"], r["episodes"]) for r in records(folder)] == [
        (4096, 4096),
        (8192, 4096),
        (10240, 2048),
    ]
    losses = {"loss", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction"}
    others = {"gradient_norm", "explained_variance", "episode_return"}
    assert losses | others < set(records(folder)[0])
    picture = np.asarray(Image.open(folder / "curve.png").convert("RGB")) / 255
    assert (picture[..., 2] - picture[..., 0] > 0.3).sum() > 500  # the blue of the curves


def test_the_learning_rate_follows_its_schedule(train):
    result = train("total_steps=8192", "algo.learning_rate=0.004", "algo.schedule=linear")
    rates = [record["learning_rate"] for record in records(result.run_dir)]
    assert rates == pytest.approx([0.004, 0.003, 0.002, 0.001])


def test_a_run_in_which_no_episode_ends_still_gets_its_curve(train):
    result = train("env.length=1000", "total_steps=1", "eval.episodes=0", "log.curve=true")
    assert result.eval_return is None
    assert "episode_return" not in records(result.run_dir)[0]
    assert (result.run_dir / "curve.png").exists()


def test_a_run_that_diverges_is_marked_failed(train, tmp_path, backend):
    with pytest.raises(TrainingError, match="diverged"):
        train(*SMALL, "algo.learning_rate=1e12", "log.interval=256", f"backend={backend}")
    assert json.loads((tmp_path / "run0" / "summary.json").read_text())["status"] == "failed"
    assert steps_saved(tmp_path / "run0") == []


def test_a_callback_that_raises_fails_the_run_and_leaves_its_policy(train, tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(*SMALL, "log.interval=256", callback=lambda *_: 1 / 0)
    summary = summary_of(tmp_path / "run0")
    assert (summary["status"], summary["error"][:17]) == ("failed", "ZeroDivisionError")
    assert steps_saved(tmp_path / "run0") == [256]


@pytest.mark.parametrize(("backend", "policy"), [("torch", "lstm"), ("fused", "mingru")])
def test_evaluation_at_intervals_does_not_change_the_training(train, backend, policy):
    words = (
        *SMALL,
        f"policy={policy}",
        "total_steps=640",
        "eval.episodes=50",
        f"backend={backend}",
    )
    plain, watched = train(*words), train(*words, "eval.interval=256", "log.interval=384")
    for key in ("weights_sha256", "eval_return"):
        assert watched.summary[key] == plain.summary[key]
    scores = {r["step"]: r.get("eval_length") for r in records(watched.run_dir)}
    assert scores == {256: 7, 384: None, 512: 7, 640: 7}


def test_a_run_does_not_depend_on_earlier_runs_in_its_process(train):
    first = train(*SMALL, "total_steps=256")
    train(*SMALL, "total_steps=128", "seed=5", "policy.hidden_size=7")
    with torch.no_grad():
        again = train(*SMALL, "total_steps=256")
    assert again.summary["weights_sha256"] == first.summary["weights_sha256"]


def test_a_network_that_keeps_its_outputs_on_self_is_evaluated(train):
    words = ("total_steps=256", "eval.interval=128", "eval.episodes=4")
    summary = train(*with_network("KeepsOutputs"), *words).summary
    assert (summary["status"], summary["eval"]["mean_length"]) == ("finished", 7)


@pytest.mark.parametrize("copier", ["overlap=true", "algo=dqn"])
def test_a_network_that_holds_a_computed_weight_can_be_copied(train, copier):
    words = (*with_network("KeepsAWeight"), "backend=torch", "total_steps=256", copier)
    assert train(*words).summary["status"] == "finished"


@pytest.mark.slow
def test_heavy_packages_are_imported_only_when_they_are_needed(tmp_path):
    script = f"""
import sys, runner
assert not {{"torch", "hydra", "numpy"}} & set(sys.modules)
runner.make_vec("breakout")
assert "torch" not in sys.modules
runner.train("env=probe", "device=cpu", "total_steps=1", "hydra.run.dir='{tmp_path}'")
assert not {{"wandb", "matplotlib", "pydantic", "torch._dynamo"}} & set(sys.modules)
of_a_gpu = {{"runner.backends.gpu", "runner.devices.gpu.cuda", "runner.devices.gpu.launch"}}
assert not of_a_gpu & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_run_that_never_starts_frees_its_folder(train, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(PPO, "__init__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train()
    assert list((tmp_path / "run0").glob("[!.]*")) == []


def test_scaling_values_that_are_not_used_are_announced(train):
    assert train(*SMALL, "total_steps=1", "policy.scaling.scale=[5]").summary["notices"] == [
        "policy.scaling.kind is none, so its offset and scale are not used"
    ]


def test_a_run_on_one_thread_never_wakes_torchs_others(train):
    """They would spin on the one core that a sweep's worker is pinned to."""
    seen = set()

    class Counting(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if isinstance(result := func(*args, **kwargs or {}), torch.Tensor):
                seen.add(torch.get_num_threads())
            return result

    with torch_threads(2), Counting():
        train(*SMALL, "total_steps=1", "eval.episodes=4")
        assert torch.get_num_threads() == 2
    assert seen == {1}


# Like ale-py's, this class lives in a reference cycle, and reports if it is never collected.
NANOBIND_LIBRARY = """
import os, runpy, sys
Metaclass = type("nb_type_0", (type,), {"__module__": "nanobind"})
class Emulator(metaclass=Metaclass):
    def __del__(self, write=os.write):
        write(1, b"collected")
emulator = Emulator()
emulator.cycle = emulator
import runner.cli.main
runner.cli.main.main = lambda words: 0
runpy.run_module("runner", run_name="__main__")
"""


def test_objects_of_a_nanobind_library_are_collected_at_exit_and_not_reported_as_leaks():
    assert subprocess.check_output([sys.executable, "-c", NANOBIND_LIBRARY]) == b"collected"
