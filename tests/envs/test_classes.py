"""`runner.Env`: the compiled class, against the same class in plain Python."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

import runner
from runner.algos.ppo import PPO
from runner.cli.main import main
from runner.envs.classes import config as classes
from runner.errors import EnvError, InputError
from tests.envs import class_envs
from tests.envs.class_envs import Coins, Herd
from tests.marks import mostly_long

SMALL = ("env.num_envs=64", "total_steps=8192", "eval.episodes=16")


def line_of(text, file=class_envs.__file__):
    lines = Path(file).read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if text in line)


def legal_action(info, random):
    return 10 + (info["action_mask"] * random.uniform(1, 2, info["action_mask"].shape)).argmax(-1)


def played(cls, steps, **keywords):
    envs, random, seen = runner.make_vec(cls, 5, **keywords), np.random.default_rng(0), []
    observations, info = envs.reset(seed=3)
    for _ in range(steps):
        actions = legal_action(info, random) if cls is Coins else random.uniform(-9, 9, (15, 2))
        observations, rewards, terminated, truncated, info = envs.step(actions)
        finals = [last for last in info.get("final_obs", ()) if last is not None]
        seen += [observations, rewards, terminated, truncated, info.get("action_mask", 0), *finals]
    return seen, envs.take_metrics()


@pytest.mark.parametrize("cls", mostly_long([Coins, Herd]))
def test_the_compiled_class_plays_the_same_games_as_the_uncompiled(cls):
    (fast, metrics), (plain, plain_metrics) = (played(cls, 40, compile=c) for c in (True, False))
    assert metrics == plain_metrics
    for first, second in zip(fast, plain, strict=True):
        np.testing.assert_allclose(first, second, 1e-6, 1e-6)


def test_as_a_gymnasium_env_it_follows_the_rules_of_the_plain_object():
    env, random = runner.make(Coins, bonus=0.5), np.random.default_rng(0)
    ends = set()
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        plain = Coins(bonus=0.5)
        plain.grid[...], plain.position = observation[0], np.argwhere(observation[1])[0][::-1]
        for step in range(1, 13):
            action = legal_action(info, random)
            observation, reward, terminated, truncated, info = env.step(action)
            assert (reward, terminated) == plain.step(action, random)
            plain.observe(expected := np.zeros((2, 3, 3), np.uint8))
            assert (observation == expected).all() and truncated == (step == 12 and not terminated)
            if terminated:
                break
        assert (info["collected"], info["cleared"]) == (plain.collected, plain.cleared)
        ends.add(terminated)
    assert ends == {True, False}


def test_the_generator_has_numpys_distributions():
    draws = runner.make_vec(Herd, 20_000, agents=3).reset(seed=0)[0][::3, 2:]
    random, n = np.random.default_rng(0), len(draws)
    expected = [
        *(random.random(n), random.uniform(2, 5, n), random.normal(1, 3, n)),
        *(random.integers(-2, 3, n), random.poisson(3, n), random.poisson(70, n)),
        *(random.choice(3, n, p=(0.1, 0.2, 0.7)), random.exponential(2, n)),
        *random.integers(4, size=(2, n)),
    ]
    for ours, theirs in zip(draws.T, expected, strict=True):
        at = np.quantile(theirs, np.linspace(0, 1, 30))
        assert np.abs((ours[:, None] <= at).mean(0) - (theirs[:, None] <= at).mean(0)).max() < 0.02
    assert (draws[:, 8] != draws[:, 9]).all()


@pytest.mark.parametrize("cls", [Coins, Herd])
def test_threads_and_compiling_do_not_change_the_weights(train, cls):
    words = ("threads=1", "threads=3", "env.compile=false")
    small = ("env.num_envs=48", "total_steps=3000", "algo.minibatch_size=512", "eval.episodes=0")
    summaries = [train(*small, "policy.scaling.kind=none", word, env=cls).summary for word in words]
    assert {summary["backend"] for summary in summaries} == {"fused"}
    hashes = [summary["weights_sha256"] for summary in summaries]
    assert len({*hashes}) == 1


def test_the_kernels_map_each_part_of_an_action_to_its_own_bounds(train, monkeypatch):
    rollouts = []
    monkeypatch.setattr(
        PPO, "update", lambda ppo, *_: (ppo.collect(0), rollouts.append(ppo.rollout))
    )
    train(*SMALL, "total_steps=1", "policy.scaling.kind=none", "backend=fused", env=Herd)
    chosen, shown = rollouts[0].actions[0].numpy(), rollouts[0].observations[1, :, :2].numpy()
    assert np.abs(chosen).max() > 1
    np.testing.assert_allclose(shown, (0.5, 0) + (0.5, 5) * chosen.clip(-1, 1), atol=1e-6)


def test_a_class_is_trained_by_name_and_then_evaluated_and_played(train, tmp_path):
    name = "env.id=tests.envs.class_envs:Coins"
    result = train("env=python", name, *SMALL, "total_steps=100000", "env.coins=1")
    last = json.loads((result.run_dir / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["episode_cleared"] == last["episode_collected"] > 0.95
    with pytest.raises(InputError, match="allow-import"):
        runner.evaluate(result.run_dir)
    assert runner.evaluate(result.run_dir, allow_import=True).mean == result.eval_return
    runner.play(result.run_dir, out=tmp_path / "a.gif", width=40, allow_import=True)
    picture = np.asarray(Image.open(tmp_path / "a.gif").convert("RGB"))
    assert (picture[:30] == (255, 128, 0)).all(-1).sum() == 100


@pytest.mark.parametrize("compiles", [True, False])
def test_an_exception_names_the_env_and_the_line(compiles):
    envs = runner.make_vec(Coins, 600, threads=2, compile=compiles, fragile=True)
    with pytest.raises(EnvError, match=rf"(?s)env Coins.*line {line_of('fails here')}.*IndexError"):
        envs.step(legal_action(envs.reset()[1], np.random.default_rng(0)))
    with pytest.raises(EnvError, match=rf"(?s)Herd.*line {line_of('an eighth')}.*is forbidden"):
        runner.make_vec(Herd, 1, compile=compiles).step(np.full((3, 2), 0.125))


def test_without_numba_the_class_runs_uncompiled_with_a_note(train, monkeypatch):
    monkeypatch.setattr(classes, "find_spec", lambda name: None)
    notes = train(*SMALL, "total_steps=1", env=Coins).summary["notices"]
    assert any("plain Python" in note and "pip install numba" in note for note in notes)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module of the user's, and imports it anew."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, text=None):
        if text is not None:
            (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield write
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_the_template_passes_our_checks_and_gymnasiums(module, capsys):
    assert main(["new-env", "my_maze.py"]) == 0
    words = re.search(r"check it: +python -m runner (.*)", capsys.readouterr().out)[1].split()
    assert main([*words, "env.compile=false", "--steps", "110", "env.num_envs=1"]) == 0
    env = runner.make(module("my_maze").MyMazeEnv, compile=False, render_mode="rgb_array")
    check_env(env, skip_render_check=True)
    assert isinstance(env, gymnasium.Env) and env.render().any()


ENV = """
import gymnasium, numpy as np, runner
import rules
from rules import helper

OFFSET, WEIGHTS, OPEN = 1, [1, 2], np.array([5.0])

class Settings:
    gain = 1

def bonus(x=7):
    return x + OFFSET + WEIGHTS[0] + OPEN[0] + Settings.gain

class Mine(runner.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    max_steps, LIMIT = 5, 3
    speed: float = 0.5
    count: int
    def reset(self, rng): pass
    def observe(self, out): pass
    def inner(self): return self.LIMIT * 1
    def step(self, action, rng):
        return bonus() + helper() + rules.other() + self.inner(), False
"""
RULES = "PRIZE = 10\ndef helper(): return PRIZE\ndef other(): return 20\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 1, [", "= 2, ["),
        ("[1, 2]", "[2, 2]"),
        ("[5.0]", "[6.0]"),
        ("gain = 1", "gain = 2"),
        ("x=7", "x=8"),
        ("5, 3", "5, 4"),
        ("LIMIT * 1", "LIMIT + 1"),
        ("PRIZE = 10", "PRIZE = 11"),
        ("return 20", "return 21"),
        ("count: int", "count: float"),
        ("Box(0, 1, (1,))", "Box(0, 1, (2,))"),
    ],
)
def test_each_edit_gives_another_entry_of_the_cache_and_a_parameter_does_not(
    module, monkeypatch, old, new
):
    from runner.envs.classes import compiled, uncompiled

    digests = []
    monkeypatch.setattr(compiled, "_loaded", {})
    monkeypatch.setattr(
        compiled, "_compile", lambda b, d, *_: digests.append(d) or uncompiled.uncompiled(b)
    )
    for env, rules, speed in [
        (ENV, RULES, 1),
        (ENV, RULES, 2),
        (ENV.replace(old, new), RULES.replace(old, new), 1),
    ]:
        module("rules", rules)
        runner.make(module("mine", env).Mine, speed=speed)
        assert len(digests) == (1 if (env, rules) == (ENV, RULES) else 2)


def test_check_env_finds_where_compiled_code_departs_from_python(module, capsys):
    module("rules", RULES)
    module(
        "mine",
        ENV.replace("return bonus() + helper() + rules.other()", "return 2 ** (self.count - 2)"),
    )
    assert main(["check-env", "env=python", "env.id=mine:Mine", "--steps", "6"]) == 1
    assert "rewards hold 3.0 when compiled, and 3.25 in plain Python" in capsys.readouterr().out
    assert (
        main(["check-env", "env=python", "env.id=tests.envs.class_envs:Coins", "--steps", "30"])
        == 0
    )
    assert re.search(r"ok +python .*\nok +picture", capsys.readouterr().out)


def test_changed_rules_and_changed_data_are_announced(train, monkeypatch, capsys):
    result = train(*SMALL, "total_steps=1", env=Coins)
    runner.evaluate(result, "env.bonus=1", env=Coins)
    assert "was trained with" not in capsys.readouterr().err
    monkeypatch.setattr(Coins, "WORTH", np.array([0.0, 30.0]))
    assert runner.evaluate(result, env=Coins).mean > 5 * abs(result.eval_return)
    said = capsys.readouterr().err
    assert "other data tables" in said and "not the code" in said and "compiling" not in said


@pytest.mark.slow
def test_another_process_takes_the_code_from_the_cache_and_sees_a_changed_global(module):
    module("rules", RULES)
    env = runner.make(module("mine", ENV).Mine)
    env.reset()
    assert env.step(0)[1] == 48
    script = """if True:
        import mine, rules, runner
        for rules.PRIZE in (10, 11):
            env = runner.make(mine.Mine)
            env.reset()
            print(env.step(0)[1], flush=True)"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.stdout.decode().split("\n") == ["48.0", "compiling Mine", "49.0", ""]


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("self.total = 1.0", "no state named 'total'.*`total: float`"),
        ("x = self.sped", "Did you mean 'speed'"),
        ("self.count += 0.5", r"self.count holds int64.*int\(\)"),
        ("self.LIMIT = 2", "is a constant.*annotate it"),
        ("OPEN[0] = 1", "is a constant.*annotate it"),
        ("x = vars(rules)", "'vars' is not available"),
        ("WEIGHTS.append(1)", "an array and a count"),
        ("x = np.concatenate([OPEN, OPEN])", r"as in concatenate\(\(a, b\)\)"),
        ("x = rng.normal(mean=1)", r"rng.normal\(loc, scale, size\)"),
        ("x = rng.beta(1, 2)", "rng has no method 'beta'.*poisson"),
        ("x = Settings()", "other classes"),
        ("x = sum(w for w in WEIGHTS)", "Write a loop"),
        ("print(f'{self.speed:.2f}')", "Write print"),
    ],
)
def test_code_that_cannot_compile_gets_its_line_and_advice(module, statement, advice):
    module("rules", RULES)
    mine = module(
        "mine", ENV.replace("        return bonus", f"        {statement}\n        return bonus")
    )
    with pytest.raises(InputError, match=advice) as caught:
        runner.make(mine.Mine)
    message = str(caught.value)
    assert f"mine.py, line {line_of(statement, mine.__file__)}:\n    {statement}\n" in message
    assert len(message.splitlines()) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", False\n", "\n", r"step must always return \(reward, terminated\)"),
        ("reset(self, rng)", "reset(self)", r"needs a method reset\(self, rng\)"),
        ("max_steps, LIMIT = 5, 3", "LIMIT = 3", "max_steps is missing"),
        ("count: int", "count: list", "the state 'count' must be"),
        ("count: int", "count: np.ndarray", "fixed shape"),
        ("count: int", "metrics = ['won']", "metrics has 'won'"),
        ("count: int", "agents = 2", r"step\(self, actions, rewards, rng\)"),
        ("count: int", "def __init__(self): pass", r"setup\(self\)"),
        ("count: int", "num_envs: int = 3", "a parameter named num_envs"),
        ("bonus() +", "np.random.rand() +", "line 23:\n.*\nTake random numbers from the argument"),
        ("out): pass", "out): return np.ones(1)", "observe must write into `out`"),
        ("out): pass", "out): out = np.ones(1)", r"Write out\[:\] = "),
        (
            "rng): pass",
            "rng): self.a = self.a + 1\n    a: np.ndarray = OPEN",
            r"Write self.a\[:\] = ",
        ),
        ("rng): pass", "rng): self.a.append(1)\n    a: list = []", "no attribute 'append'"),
        (", False\n", " > 0, 0.5\n", "a float as `terminated`"),
        ("Box(0, 1, (1,))", "Discrete(3)", "must be a Box"),
        ("def reset(self, rng): pass", "def reset(self, rng): self.y = 0", "no state named 'y'"),
    ],
)
def test_a_class_that_breaks_the_contract_is_told_how(module, train, old, new, message):
    module("rules", RULES)
    module("mine", ENV.replace(old, new))
    with pytest.raises(runner.RunnerError, match=message):
        train("env=python", "env.id=mine:Mine", "env.compile=false", *SMALL)
