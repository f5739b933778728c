"""Envs that Python steps, through every adapter."""

import json
import multiprocessing
import subprocess
import sys
import threading
from dataclasses import replace
from itertools import islice

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import runner
from runner.agents.agent import Agent
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.envs.random_play import random_play
from runner.errors import EnvError, InputError
from runner.extension import native
from tests.building import KINDS, assert_close, make_backend, random_policy
from tests.cli.test_main import ENVIRONMENT
from tests.envs.toys import Counter, Cues, Relay, config_of

HERE = ("env.workers=0", "env.num_envs=4", "algo.horizon=8", "algo.minibatch_size=32")
COUNTER = ("env=gym", "env.id=tests.envs.toys:Counter-v0", *HERE, "policy.scaling.kind=none")
QUICK_LEARNING = (
    *("env.workers=0", "env.num_envs=8", "algo.horizon=16", "algo.minibatch_size=64"),
    *("algo.learning_rate=0.005", "total_steps=4000", "eval.greedy=true"),
)


def vector_of(make, mode):
    return lambda num_envs: SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


FACTORIES = {"single": Counter} | {mode.name: vector_of(Counter, mode) for mode in AutoresetMode}


def collected(factory, backend, count, horizon, kind="mlp"):
    envs = config_of(factory).make(count, 0, 0, native.Pool(1))
    policy = random_policy(envs.spaces.observations, envs.spaces.actions, 9, 1, kind=kind)
    policy.scaling.scale.clamp_(max=1e-3 if factory is Cues else 1)
    rollout = Rollout.zeros(horizon, envs.count, envs.spaces, state_size=policy.state_size)
    backend.collect(Collect(policy, envs, rollout))(0)
    return rollout, policy


@torch.no_grad()
@pytest.mark.parametrize("name", FACTORIES)
def test_every_autoreset_mode_gives_the_same_transitions(backend, name):
    rollout, policy = collected(FACTORIES[name], make_backend(backend), 2, 16)
    played = ~rollout.idle[:, 1]
    assert (~played).sum() == (4 if name == "NEXT_STEP" else 0)

    def first_twelve(tensor):
        return tensor[:16, 1][played][:12]

    steps = [(episode, step) for episode in range(4) for step in range(3)]
    assert first_twelve(rollout.observations).tolist() == [[*pair] for pair in steps]
    assert first_twelve(rollout.rewards).tolist() == [step + 1 for _, step in steps]
    assert first_twelve(rollout.terminated).nonzero()[:, 0].tolist() == [2, 8]
    assert first_twelve(rollout.truncated).nonzero()[:, 0].tolist() == [5, 11]
    finals = policy(torch.tensor([[1.0, 3.0], [3.0, 3.0]]))[1]
    assert_close(first_twelve(rollout.final_values)[[5, 11]], finals)


def test_a_step_that_only_resets_is_left_out_of_the_loss(train, backend):
    """A wrapper one-hot encodes the step, and only the reset step's observation has step 3."""

    def make():
        space = gymnasium.spaces.Box(0, 1, (4,))
        return gymnasium.wrappers.TransformObservation(
            Counter(), lambda o: np.eye(4, dtype="f")[int(o[1])], space
        )

    words = (*HERE, "policy.num_layers=0", "policy.scaling.kind=none", "eval.episodes=0")
    words += ("total_steps=320", "policy.separate_critic=false")
    factory = vector_of(make, AutoresetMode.NEXT_STEP)
    before, after = (
        runner.load(train(*words, f"backend={backend}", f"algo.learning_rate={rate}", env=factory))
        .policy.network.layers[0]
        .weight
        for rate in (0, 0.01)
    )
    assert (before != after).any(0).tolist() == [True, True, True, False]


@pytest.mark.parametrize("name", [*FACTORIES, "native", "envpool", "pettingzoo"])
def test_episodes_of_three_steps_are_logged_as_three(train, name):
    words, keywords = (*HERE, "policy.scaling.kind=none", "total_steps=64", "eval.episodes=2"), {}
    if name == "envpool":
        pytest.importorskip("envpool")
        words += ("env=envpool", "env.id=CartPole-v1", "env.max_steps=3")
    elif name == "pettingzoo":
        words += ("env=pettingzoo", "env.id=sisl/pursuit-v6", "env.kwargs={max_cycles:3}")
        words += ("env.num_envs=1", "total_steps=1")
        pytest.importorskip("pygame")
        pytest.importorskip("scipy")
        pytest.importorskip("pettingzoo", "1.28")  # for its registry
    elif name == "native":
        words = ("env.length=3", "total_steps=1")
    else:
        keywords = {"env": FACTORIES[name]}
    result = train(*words, **keywords)
    records = map(json.loads, (result.run_dir / "metrics.jsonl").read_text().splitlines())
    assert {record["episode_length"] for record in records} == {3}
    assert (result.summary["eval"]["mean_length"], result.summary["backend"]) == (3, "fused")


@pytest.mark.parametrize("kind", KINDS)
def test_the_fused_forward_between_steps_matches_the_plain_one(instruction_set, kind):
    # Each instruction set pairs the networks with the envs differently.
    shift = native.instruction_sets().index(instruction_set)
    factory = (Counter, Cues, Relay)[(KINDS.index(kind) + shift) % 3]
    fused, plain = (
        collected(factory, make_backend(name, instruction_set), 70, 7, kind)[0]
        for name in ("fused", "torch")
    )
    torch.testing.assert_close(vars(fused), vars(plain), rtol=1e-4, atol=1e-4)


def test_dicts_tuples_and_discrete_observations_are_learnt_and_the_agent_takes_them(train):
    result = train(*QUICK_LEARNING, env=Cues)
    assert result.eval_return == 1
    assert runner.evaluate(result, "eval.episodes=9", env=Cues).mean == 1
    with pytest.raises(InputError, match="Pass it again"):
        runner.evaluate(result)

    agent, env = runner.load(result), Cues()
    observation, info = env.reset(seed=1)
    assert env.step(agent.act(observation, mask=info["action_mask"]))[1] == 1
    with pytest.raises(InputError, match=r"observation\['a'\]\[0\] holds 9.*from 5 to 7"):
        agent.act(observation | {"a": (9, observation["a"][1])}, mask=info["action_mask"])


def test_agents_that_leave_a_world_early_share_a_policy(train):
    result = train(*QUICK_LEARNING, env=Relay)
    assert (result.eval_return, result.summary["eval"]["mean_length"]) == (2, 2)


class Comeback(Relay):
    """Each of 4 steps has reward 1. The second agent misses one, and the third never plays."""

    def observation_space(self, agent):
        return gymnasium.spaces.Box(0, 2000, (1,))

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.agents, self.steps = ["first", "second"], 0
        return self.draw(), {}

    def draw(self):
        return {agent: self.random.normal(1000, 1, 1) for agent in ("first", "second")}

    def step(self, actions):
        self.steps += 1
        self.agents = {1: ["first"], 4: []}.get(self.steps, ["first", "second"])
        ends = {agent: agent not in self.agents for agent in actions}
        return self.draw(), dict.fromkeys(actions, 1), ends, {}, {}


def test_a_world_is_scored_and_scaled_over_its_whole_episode_whoever_comes_and_goes(train):
    result = train(*HERE, "total_steps=1", "eval.episodes=3", env=Comeback)
    logged = json.loads((result.run_dir / "metrics.jsonl").read_text())["episode_return"]
    assert [result.eval_return, logged] == pytest.approx([7 / 3] * 2)
    assert runner.load(result).policy.scaling.scale.item() == pytest.approx(1.5, rel=0.1)


class Picky(Counter):
    def action_masks(self):
        return [self.steps % 2, 1 - self.steps % 2]

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def mask_in_the_observation():
    env = Picky()
    space = gymnasium.spaces.Dict(
        seen=env.observation_space, action_mask=gymnasium.spaces.MultiBinary(2)
    )
    wrapped = gymnasium.wrappers.TransformObservation(
        env, lambda o: {"seen": o, "action_mask": env.action_masks()}, space
    )
    wrapped.has_wrapper_attr = lambda name: False
    return wrapped


@pytest.mark.parametrize(
    "factory", [Picky, mask_in_the_observation, *(vector_of(Picky, mode) for mode in AutoresetMode)]
)
def test_a_mask_is_obeyed_wherever_the_env_gives_it(factory):
    rollout, _ = collected(factory, make_backend("torch"), 4, 8)
    assert rollout.actions[:3, :, 0].T.tolist() == [[1, 0, 1]] * 4


@pytest.mark.parametrize(
    "space",
    [
        gymnasium.spaces.Box(-0.1, 0.1, (2, 2), np.float64),
        gymnasium.spaces.MultiDiscrete([2, 3], np.int32),
        gymnasium.spaces.MultiBinary(3),
    ],
)
def test_the_env_and_the_agents_caller_get_actions_inside_the_space(space):
    def step(self, action):
        assert action in space
        return Counter.step(self, action)

    _, policy = collected(with_spaces(action_space=space, step=step), make_backend("torch"), 4, 8)
    agent = Agent(policy, "toy", greedy=False, seed=0)
    assert all(action in space for action in agent.act(np.zeros((99, 2))))


def test_keywords_wrappers_and_a_time_limit_reach_the_env(train):
    wrappers = "env.wrappers=[{name:FrameStackObservation,stack_size:3},FlattenObservation]"
    result = train(*COUNTER, "env.kwargs.length=9", wrappers, "total_steps=1")
    assert runner.load(result).policy.spaces.observations.size == 6
    assert result.summary["eval"]["mean_length"] == 9
    with pytest.raises(InputError, match="allow_import"):
        runner.evaluate(result)
    assert runner.evaluate(result, "env.max_steps=4", allow_import=True).mean_length == 4


@pytest.mark.slow
def test_workers_change_no_result(train):
    words = (
        "env=gym",
        "env.id=CartPole-v1",
        "env.num_envs=5",
        "total_steps=1000",
        "eval.episodes=0",
    )
    results = [train(*words, f"env.workers={count}") for count in (0, 2)]
    assert len({result.summary["weights_sha256"] for result in results}) == 1
    logs = [(result.run_dir / "metrics.jsonl").read_text().splitlines() for result in results]
    here, in_workers = ([json.loads(row).get("episode_length") for row in log] for log in logs)
    assert here == in_workers
    assert any(here)
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_an_env_from_a_script_without_a_main_guard_runs_in_workers(tmp_path):
    script = """
import gymnasium, multiprocessing, runner
from tests.envs.toys import Counter
class Mine(Counter):
    def close(self):
        if multiprocessing.parent_process():
            multiprocessing.Process(target=print, args=["closed"]).start()
gymnasium.register("Mine-v0", "__main__:Mine")
print(runner.train("env=gym", "env.id=Mine-v0", "env.workers=1", "total_steps=1",
                   "env.num_envs=1", "algo.minibatch_size=8", "eval.episodes=1",
                   "log.console=quiet", "log.curve=false").eval_return)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.stdout == "closed\n" * 2 + "6.0\n", done.stderr


def test_a_factory_that_cannot_be_sent_stays_in_this_process(train):
    lock = threading.Lock()
    words = ("threads=2", "total_steps=1", "eval.episodes=0", "policy.scaling.kind=none")
    notices = train(*words, env=lambda: lock and Counter()).summary["notices"]
    assert any(text.startswith("the envs run in this process") for text in notices)
    with pytest.raises(InputError, match="cannot be sent to a worker"):
        train("env.workers=2", env=lambda: lock and Counter())


def test_a_vector_env_takes_no_workers_and_says_so():
    notes = []
    replace(config_of(FACTORIES["SAME_STEP"]), workers="auto").check(notes.append)
    assert notes == ["the envs run in this process: a vector env does its own parallel stepping"]


def test_probing_constructs_one_env_for_all_configs_that_share_the_cache():
    made = []

    def factory():
        made.append(Counter())
        return made[-1]

    config = config_of(factory)
    assert config.spaces == replace(config, num_envs=8).spaces
    assert len(made) == 1


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raise", 0, r"(?s)toys.py.*in raising.*KeyError: 'the engine fell off'"),
        ("raise", 1, r"(?s)toys.py.*in raising.*KeyError: 'the engine fell off'"),
        ("exit", 1, r"a worker of the env .* died \(exit code 3\)"),
        (
            "hang",
            1,
            "no answer in env.timeout=1 " + "(?s:.*)in hanging" * (sys.platform != "win32"),
        ),
    ],
)
def test_a_fault_ends_the_run_with_its_cause_a_checkpoint_and_no_process(
    train, tmp_path, fault, workers, message
):
    timeout = ["env.timeout=1"] * (fault == "hang")
    with pytest.raises(EnvError, match=message) as raised:
        train(*COUNTER, f"env.kwargs.fault='{fault}'", f"env.workers={workers}", *timeout)
    assert "adapters.py" not in str(raised.value)
    summary = json.loads((tmp_path / "run0" / "summary.json").read_text())
    assert (summary["status"], summary["steps"]) == ("failed", 32)
    assert runner.load(tmp_path / "run0").act([0, 0]) in (0, 1)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", r"toy, observation\[1\] is nan"),
        ("shape", r"toy, observation must have shape \[2\], not \[3\]"),
        ("reward", "toy, a reward is inf"),
        ("mask", "an action mask must come with every reset and step"),
        ("old", r"step must return \(observation, reward, terminated, truncated, info\)"),
    ],
)
def test_a_step_that_breaks_the_contract_is_an_env_error(fault, message):
    envs = config_of(lambda: Counter(fault=fault)).make(4, 0, 0, native.Pool(1))
    with pytest.raises(EnvError, match=message):
        list(islice(random_play(envs), 16))


def with_spaces(**spaces):
    return lambda: type("Odd", (Counter,), spaces)()


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (Counter(), "env must be a function"),
        (lambda: 7, "returned a int"),
        (lambda one=Counter(): one, "one object each time"),  # noqa: B008
        (lambda: gymnasium.wrappers.NormalizeReward(Counter()), "algo.normalise_rewards"),
        (with_spaces(reset=lambda *_, **__: (np.zeros(2), None)), "must be a dict"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: SyncVectorEnv([Counter] * 3), "a parameter named num_envs"),
        (with_spaces(observation_space=gymnasium.spaces.Text(5)), "observation is a Text space"),
        (with_spaces(action_space=gymnasium.spaces.Text(5)), "These work: Discrete"),
        (with_spaces(observation_space=gymnasium.spaces.Box(0, 1, (5,))), r"shape \[5\]"),
        (with_spaces(action_masks=lambda _: [0, 0]), "has no legal action"),
    ],
)
def test_an_env_that_does_not_fit_is_refused_before_the_run(train, tmp_path, factory, message):
    with pytest.raises(InputError, match=message):
        train(env=factory)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["envpool", "pettingzoo"])
def test_a_missing_extra_names_its_install_command(train, monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=f"pip install {name}"):
        train(f"env={name}", "env.id=Any-v0")


class Latecomer(Relay):
    """The second agent joins in the first step, and gets a reward in it."""

    def reset(self, seed=None, options=None):
        self.agents = ["first"]
        return {"first": 0}, {}

    def step(self, actions):
        self.agents, over = ["first", "second"], len(actions) == 2
        each = (dict.fromkeys(self.agents, value) for value in (0, 1.0, over, False))
        return *each, {}


def test_the_reward_of_the_step_in_which_an_agent_joins_goes_to_its_first_transition():
    rollout, _ = collected(Latecomer, make_backend("torch"), 1, 4)
    assert rollout.rewards.T.tolist() == [[1, 1, 1, 1], [0, 2, 0, 2], [0, 0, 0, 0]]


def test_mujoco_shows_a_deprecation_once_per_run(train, capfd, monkeypatch, tmp_path):
    mujoco = pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its log file here
    words = ("env=gym", "env.id=HalfCheetah-v5", "env.num_envs=4", "env.workers=0")
    train(*words, "total_steps=1", "algo.horizon=16", "eval.episodes=0")
    assert "".join(capfd.readouterr()).count("is deprecated") <= 1
    assert mujoco.get_mju_user_warning() is None
