"""Python envs as people write them: with global state, with no end, or with a fragile close()."""

import itertools
import json
import multiprocessing
import os
import random
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from PIL import Image

import runner
from runner import notices
from runner.cli import check_env
from runner.cli.main import main
from runner.envs.python.envs import closing_envs
from runner.envs.random_play import random_play
from runner.errors import EnvError, InputError
from runner.extension import native
from runner.training import evaluation
from runner.training.evaluation import EvalConfig, Evaluator, evaluate
from tests.building import make_backend, random_policy
from tests.envs.habits import BadClose, GlobalDraws, Guess, Licensed, Registering, Remembering
from tests.envs.toys import config_of

TINY = ("algo.horizon=8", "total_steps=16", "policy.scaling.kind=none", "eval.episodes=3")
TWO = (*TINY, "env.num_envs=2")
LICENSED = ("env=gym", "env.id=tests.envs.habits:Licensed-v0")


def eval_returns(result):
    records = map(json.loads, (result.run_dir / "metrics.jsonl").read_text().splitlines())
    return [record["eval_return"] for record in records if "eval_return" in record]


def rewards_of(envs, steps=6):
    return [step.rewards.tolist() for step in itertools.islice(random_play(envs), steps)]


@pytest.mark.parametrize("early", [True, False])
def test_an_env_that_needs_a_process_of_its_own_works_in_every_command(train, early):
    words = (*LICENSED, f"env.kwargs.early={early}", "env.num_envs=1")
    result = train(*words, *TINY, "eval.interval=8")
    assert len(eval_returns(result)) == 2
    assert runner.evaluate(result, allow_import=True).mean == result.eval_return
    with Image.open(runner.play(result, allow_import=True).path) as gif:
        assert np.array_equal(gif.convert("L"), 255 * np.eye(4))
    assert main(["check-env", *words, "--steps", "8"]) == 0
    assert Licensed.owner is None


def test_envs_with_a_worker_each_are_evaluated_with_a_worker_each(train):
    assert train(*LICENSED, *TWO, "env.workers=2").summary["eval"]["episodes"] == 3


@pytest.mark.parametrize("early", [True, False])
def test_envs_that_cannot_share_a_process_get_the_remedy_and_are_closed(train, early):
    with pytest.raises(EnvError, match=r"(?s)licence is in use.*set env\.workers to the same"):
        train(*LICENSED, *TWO, f"env.kwargs.early={early}")
    assert Licensed.owner is None


def global_generators():
    return repr(np.random.get_state()), random.getstate()


def test_draws_from_global_generators_follow_the_seed_and_leave_the_callers_alone(train):
    def outcome(callers_seed, *words):
        np.random.seed(callers_seed)
        random.seed(callers_seed)
        before = global_generators()
        result = train(*TWO, "total_steps=64", *words, env=GlobalDraws)
        assert runner.evaluate(result, "threads=1", env=GlobalDraws).mean == result.eval_return
        assert global_generators() == before
        assert result.summary["backend"] == "fused"
        return result.summary["weights_sha256"], result.eval_return

    assert outcome(1) == outcome(2, "eval.interval=16") != outcome(1, "seed=2")


def test_each_worker_seeds_its_global_generators_in_its_own_way():
    config = replace(config_of(GlobalDraws), workers=2)
    with closing(config.make(2, 5, 0, native.Pool(1))) as envs:
        in_workers = np.array(rewards_of(envs, 12))
    for world in range(2):
        with closing(config_of(GlobalDraws).make(1, 5, world, native.Pool(1))) as envs:
            alone = np.array(rewards_of(envs, 12))[:, 0]
        both_rewarded = alone * in_workers[:, world] > 0  # the random actions differ
        assert both_rewarded.any()
        assert np.array_equal(alone[both_rewarded], in_workers[both_rewarded, world])


def test_an_env_that_never_ends_gets_a_short_evaluation_with_progress(train, monkeypatch, capsys):
    monkeypatch.setattr(evaluation, "_ENDLESS_STEPS", 64)
    monkeypatch.setattr(notices, "_SECONDS_BETWEEN_PROGRESS", 0)
    endless = partial(Guess, length=None)
    result = train(*TWO, "eval.episodes=99", "log.console=plain", env=endless)
    assert (result.summary["eval"]["episodes"], result.summary["eval"]["mean_length"]) == (32, 64)
    assert sum("env.max_steps" in note for note in result.summary["notices"]) == 2
    assert "evaluating: 0 of 99 episodes have ended" in capsys.readouterr().err
    words = ("threads=1", "eval.episodes=2")
    for word in ("eval.max_steps=70", "env.max_steps=70"):
        assert runner.evaluate(result, *words, word, env=endless).mean_length == 70


def test_long_episodes_are_not_cut_once_one_has_ended(train, monkeypatch):
    monkeypatch.setattr(evaluation, "_ENDLESS_STEPS", 64)
    long = partial(Guess, length=70)
    result = train(*TWO, "total_steps=160", env=long)
    assert result.summary["eval"]["mean_length"] == 70
    assert runner.evaluate(result, "threads=1", env=long).mean_length == 70
    lengths = itertools.cycle([3, 70])
    result = train(
        *TWO, "algo.horizon=1", "total_steps=1", "eval.episodes=2", env=lambda: Guess(next(lengths))
    )
    assert result.summary["eval"]["mean_length"] == (3 + 70) / 2


@pytest.mark.parametrize("full_id", ["shelf.ids:Shelf/Guess-v3", "Shelf/Guess-v3"])
def test_an_id_that_an_entry_point_registers_is_found(tmp_path, monkeypatch, full_id):
    files = {
        "shelf/__init__.py": "",
        "shelf/ids.py": "import gymnasium\n"
        "def add(): gymnasium.register('Shelf/Guess-v3', 'tests.envs.habits:Guess')",
        "shelf-1.0.dist-info/METADATA": "Name: shelf\nVersion: 1.0",
        "shelf-1.0.dist-info/entry_points.txt": "[gymnasium.envs]\nShelf = shelf.ids:add",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert replace(config_of(None), id=full_id).spaces.actions.choices == (2,)
        with pytest.raises(InputError, match="Did you mean 'Shelf/Guess-v3'"):
            replace(config_of(None), id=full_id.replace("v3", "v4")).maker(1)
    finally:
        gymnasium.registry.pop("Shelf/Guess-v3", None)
        for name in ("shelf", "shelf.ids"):
            sys.modules.pop(name, None)


@pytest.mark.parametrize("always", [True, False])
def test_a_close_that_raises_is_a_note_and_the_other_envs_are_closed(train, monkeypatch, always):
    monkeypatch.setattr(BadClose, "closed", 0)
    summary = train(*TWO, env=lambda: BadClose(always)).summary
    assert summary["status"] == "finished"
    assert "close() of the env custom raised OSError: the socket is gone" in summary["notices"]
    assert BadClose.closed == 1 + 2 + 3  # the probe, the training and the evaluation


def test_a_close_that_raises_in_a_worker_is_a_note_and_no_traceback(capfd):
    notes, config = [], replace(config_of(BadClose), workers=1)
    with closing_envs(config.make(2, 0, 0, native.Pool(1)), notes.append) as envs:
        rewards_of(envs)
    assert notes == ["close() of the env toy raised OSError: the socket is gone"]
    assert not capfd.readouterr().err


def test_check_env_plays_a_slow_env_for_fewer_steps_with_progress(monkeypatch, capsys):
    monkeypatch.setattr(check_env, "_SECONDS", 0.05)
    monkeypatch.setattr(notices, "_SECONDS_BETWEEN_PROGRESS", 0)
    words = ["env=gym", "env.id=tests.envs.habits:Slow-v0", "env.kwargs.length=500", "threads=1"]
    assert main(["check-env", *words]) == 0
    out, err = capsys.readouterr()
    assert "ok      seeds" in out
    assert "unknown resets  no episode ends in the" in out
    assert "playing game 1 of 3: step 1 of 1,200" in err
    assert "the env is slow" in err


def test_evaluations_during_training_keep_their_envs_and_workers(train, tmp_path):
    log = tmp_path / "made"
    words = (*TWO, "env.workers=1", "total_steps=48", "eval.interval=16", "algo.learning_rate=0")
    first, *later = eval_returns(train(*words, env=partial(Registering, str(log))))
    assert later == [first] * 2
    made = [len([*same]) for _, same in itertools.groupby(log.read_text().split())]
    assert made == [1, 2, 3, 3]  # the probe, the training, its evaluations, the final one
    assert not multiprocessing.active_children()


def vector(num_envs):
    return gymnasium.vector.SyncVectorEnv([Guess] * num_envs)


@pytest.mark.parametrize("name", ["own", "global", "remembering", "vector", "envpool"])
def test_kept_envs_score_the_same_each_time(name):
    factories = {"own": Guess, "global": GlobalDraws, "remembering": Remembering, "vector": vector}
    env = replace(config_of(factories.get(name)), num_envs=2)
    if name == "envpool":
        pytest.importorskip("envpool")
        env = replace(env, name=name, id="CartPole-v1")
    policy = random_policy(env.spaces.observations, env.spaces.actions, 4, 1)
    config, backend = EvalConfig(40, False, 99), make_backend("torch")
    with closing(Evaluator(env, config, 3, pytest.fail, keep=True)) as evaluator:
        first, second = (evaluator.score(policy, backend) for _ in range(2))
    assert first == second
    if name in ("own", "vector", "envpool"):  # the others' second batch shows that it was kept
        assert first == evaluate(policy, env, config, 3, backend, pytest.fail)


def test_a_score_does_not_depend_on_how_many_envs_play_at_once():
    env, backend = config_of(Guess), make_backend("torch")
    policy = random_policy(env.spaces.observations, env.spaces.actions, 4, 1)
    one_by_one, together = (
        evaluate(policy, replace(env, num_envs=n), EvalConfig(5, False, 9), 3, backend, pytest.fail)
        for n in (1, 2)
    )
    assert one_by_one == together


def notices_of_a_run(folder):
    words = ("device=cpu", "threads=2", "log.console=quiet", "log.curve=false")
    return runner.train(*TWO, *words, f"hydra.run.dir={folder}", env=Guess).summary["notices"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_run_in_a_multiprocessing_pool_starts_no_workers_and_says_so(tmp_path):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        notes = pool.apply_async(notices_of_a_run, [tmp_path / "run"]).get(60)
    assert any("in this process" in note and "multiprocessing.Pool" in note for note in notes)


class Shy(Guess):
    """Draws only black with SDL's dummy driver, as highway-env does."""

    def render(self):
        return np.eye(4, dtype=np.uint8)[..., None].repeat(3, 2) * (
            255 * (os.environ["SDL_VIDEODRIVER"] != "dummy")
        )


gymnasium.register("Shy-v0", Shy)


def test_play_picks_a_driver_that_draws_and_warns_of_blank_pictures(train, monkeypatch, capsys):
    run = train("env=gym", "env.id=Shy-v0", *TWO, "eval.episodes=0").run_dir
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "SDL" not in k})
    for brightest in (255, 0):
        assert main(["play", str(run), "--force"]) == 0
        with Image.open(run / "play.gif") as gif:
            assert np.max(gif.convert("L")) == brightest
        assert ("is blank" in capsys.readouterr().err) == (brightest == 0)
        os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.mark.slow
def test_a_factory_may_make_an_env_that_only_this_process_has_registered(train, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("OnlyHere-v0", "tests.envs.reporting:Pays")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    words = ("env.num_envs=1", "env.workers=1", "total_steps=1", "eval.episodes=0")
    assert train(*words, env=lambda: gymnasium.make("OnlyHere-v0")).summary["status"] == "finished"
