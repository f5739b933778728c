"""DQN, Rainbow and SAC on tasks with known answers."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from torch.nn.functional import huber_loss

import runner
from runner.algos.dqn import c51_loss, project, td_loss
from runner.envs.actions import Actions, Readout
from runner.errors import InputError, TrainingError
from tests.algos.off_policy import make_algo
from tests.building import assert_close, make_backend
from tests.storage.folders import records

SMALL = ("recipe=none", "env.num_envs=16", "policy.hidden_size=32", "eval.greedy=true")
SMALL += (
    "algo.learning_rate=0.005",
    "algo.capacity=5000",
    "algo.learning_starts=200",
    "algo.target_interval=10",
)


def test_the_td_loss_is_hubers_on_the_double_q_target():
    q, target_q, next_q = torch.tensor([[[1.0, 7], [0, 2]], [[4, 5], [6, 3]], [[9, 0], [9, 0]]])
    masks = torch.tensor([[True, True], [False, True]])
    space = Actions((), (2,), masked=True, readout=Readout("values"))
    batch = (
        torch.tensor([[1], [1]]),
        torch.tensor([1.0, 0.1]),
        torch.tensor([0.5, 0.5]),
        masks,
        torch.ones(2),
    )
    results = td_loss(q, target_q, next_q, *batch, space=space, reward_scale=2, huber_limit=1)
    assert_close(
        results["loss"], huber_loss(torch.tensor([7.0, 2]), torch.tensor([2 + 2, 0.2 + 1.5]))
    )
    assert_close(results["errors"], [3, 0.3])


def quadratic_projection(probs, atoms, support):
    """Equation 7 of Bellemare et al. (2017), which compares every pair of atoms."""
    atoms, spacing = atoms.clamp(support[0], support[-1]), support[1] - support[0]
    shares = (1 - (atoms[:, :, None] - support).abs() / spacing).clamp(min=0)
    return (probs[:, :, None] * shares).sum(1)


@pytest.mark.parametrize("count", [2, 3, 51, 256])
@pytest.mark.parametrize(("low", "high"), [(-10, 10), (0, 1), (-300, -0.7)])
def test_the_projection_equals_the_quadratic_form(count, low, high):
    generator = torch.Generator().manual_seed(0)
    support = torch.linspace(low, high, count, dtype=torch.float64)
    around = low + (high - low) * (2 * torch.rand(20, count, generator=generator).double() - 0.5)
    ends = support[[0, -1], None].expand(2, count)
    atoms = torch.cat([around, support[None], support.flip(0)[None], ends, 1e30 * ends])
    probs = torch.randn(atoms.shape, generator=generator).double().softmax(1)
    expected = quadratic_projection(probs, atoms, support)
    assert_close(project(probs, atoms, support), expected, 1e-10)
    projected = project(probs.float(), atoms.float(), support.float())
    assert_close(projected, expected)
    assert projected.min() >= 0


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("where", ["returns", "discounts"])
def test_a_target_that_is_not_finite_makes_the_c51_loss_nan(where, bad):
    space = Actions((), (2,), readout=Readout("values", False, 5, 1, 3))
    batch = {name: torch.ones(2) for name in ("returns", "discounts", "weights")}
    batch[where][1] = bad
    batch |= {"actions": torch.tensor([[0], [1]]), "next_masks": torch.ones(2, 0, dtype=torch.bool)}
    results = c51_loss(*torch.zeros(3, 2, 10), **batch, space=space, reward_scale=1)
    assert results["loss"].isnan()
    assert results["errors"].isnan().tolist() == [False, True]


def test_the_projection_reads_no_value_on_the_host():
    probs, atoms = torch.empty(2, 4, 51, device="meta")
    assert project(probs, atoms, torch.empty(51, device="meta")).shape == (4, 51)


@pytest.mark.parametrize("name", ["dqn", "rainbow", "sac"])
@pytest.mark.parametrize(("truncate", "expected"), [(1, 10), (0, 4.0951)])
def test_an_episodes_first_value_is_its_closed_form(name, truncate, expected):
    env = {"length": 5, "step_reward": 1, "prize": 0, "truncate": truncate, "clock": 1 - truncate}
    own = (
        {"temperature": 1e-9, "learn_temperature": False}
        if name == "sac"
        else {"value_low": 0, "value_high": 20, "atoms": 21}
    )
    rules = {
        "gamma": 0.9,
        "n_step": 3,
        "target_interval": 10,
        "target_share": 1,
        "learning_rate": 0.01,
        "schedule": "linear",
    }
    backend = make_backend("fused", threads=1)
    algo, policy = make_algo(
        name, backend, env | {"continuous": name == "sac"}, updates_per_step=0.25, **rules, **own
    )
    policy.scaling.offset.fill_(0.4)  # Centred inputs let a small network fit the values' curve.
    policy.scaling.scale.fill_(4)
    for index in range(150):
        algo.update(index, index / 150)
    first = torch.tensor([[0.0, 1, 0]])
    choice = policy.choice(policy(first)[0])
    value = (
        algo.critics(first, choice.likeliest())[0] if name == "sac" else choice.values()[0].max()
    )
    assert value.mean().item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("name", ["dqn", "rainbow"])
def test_advantage_learning_widens_the_gap_and_keeps_the_best_value(name):
    rules = {"action_gap": 0.5, "reward_scale": 2, "exploration_end": 1, "noisy": False}
    rules |= {"value_low": -3, "value_high": 3, "atoms": 13, "priority_alpha": 0}
    rules |= {"target_interval": 10, "target_share": 1, "learning_rate": 0.01, "schedule": "linear"}
    backend, env = make_backend("fused", threads=1), {"length": 1, "prize": 1}
    algo, policy = make_algo(name, backend, env, updates_per_step=0.25, **rules)
    for index in range(100):
        algo.update(index, index / 100)
    (values,) = policy.choice(policy(torch.tensor([[0.0, 1, 0]]))[0]).values()
    assert values[0].tolist() == pytest.approx([2, 2 - 2 / (1 - 0.5)], abs=0.15)


@pytest.mark.parametrize("name", ["dqn", "rainbow"])
def test_masked_actions_of_several_parts_are_learnt_and_none_is_illegal(train, name):
    task = (
        "env.actions=4",
        "env.parts=2",
        "env.banned=1",
        "env.length=2",
        "algo.exploration_end=0.2",
        "algo.atoms=21",
    )
    result = train(f"algo={name}", *SMALL, *task, "total_steps=12000", "eval.episodes=2000")
    assert result.summary["backend"] == "fused"
    best = (3 / 4 + 4 / 5) / 2  # The cue itself may be the masked action.
    assert result.eval_return == pytest.approx(best, abs=0.03)
    assert {record["episode_illegal"] for record in records(result.run_dir)} == {0}
    assert runner.evaluate(result).mean == result.eval_return


@pytest.mark.parametrize("target", ["algo.target_entropy=-3", "algo.entropy_per_dimension=-1.5"])
def test_sac_finds_the_actions_and_its_temperature_holds_the_entropy(train, target):
    task = ("env.continuous=1", "env.parts=2", target, "total_steps=14000")
    result = train("algo=sac", *SMALL, *task)
    assert result.eval_return > 0.98
    assert records(result.run_dir)[-1]["entropy"] == pytest.approx(-3, abs=0.2)
    assert_close(runner.load(result).act([0, 0, 1, 1, 0, 0]), [4, -2 + 8 / 6], 0.08)


def test_noisy_layers_have_their_sigma_and_leave_the_policy_unchanged():
    algo, policy = make_algo("rainbow", make_backend("fused"), noisy_deviation=0.8)
    means, draws = policy.network.layers[0].weight.detach().clone(), []
    for _ in range(2000):
        algo.resample_noise(1)
        draws.append(algo.online.network.layers[0].weight.detach() - means)
    # The mean of f(x)^2 = |x| is sqrt(2 / pi), for the row and for the column.
    assert torch.stack(draws).std().item() == pytest.approx(
        0.8 / 3**0.5 * math.sqrt(2 / math.pi), rel=0.03
    )
    assert torch.equal(policy.network.layers[0].weight, means)


def test_the_gradient_of_sigma_matches_autograd(backend):
    algo, policy = make_algo(
        "rainbow", make_backend(backend), horizon=8, updates_per_step=0.01, learning_rate=0
    )
    algo.update(0, 0)
    layer, sigma = policy.network.layers[0], algo.learning.deviations[0]["weight"]
    noise = ((algo.online.network.layers[0].weight - layer.weight) / sigma).detach()
    weights = {"network.layers.0.weight": layer.weight + sigma * noise}

    def online(observations):
        return torch.func.functional_call(algo.online, weights, observations)[0]

    results = algo.objective(online, lambda rows: algo.target(rows)[0], **algo.experience.batch)
    assert_close(sigma.grad, torch.autograd.grad(results["loss"], sigma)[0], 1e-4)


@pytest.mark.parametrize(("interval", "share"), [(3, 1), (1, 0.25)])
def test_the_target_network_is_updated_at_its_interval(backend, interval, share):
    algo, _ = make_algo(
        "dqn",
        make_backend(backend),
        horizon=10,
        updates_per_step=0.01,
        target_interval=interval,
        target_share=share,
    )
    state = algo.state()
    expected = state["weights"].clone()
    for update in range(1, 8):
        algo.update(update - 1, 0)
        expected += share * (update % interval == 0) * (state["weights"] - expected)
        assert_close(state["target"], expected)


def test_updates_start_on_time_and_fractions_of_them_add_up(train):
    rate = ("algo.updates_per_step=0.01", "algo.learning_starts=640", "total_steps=6400")
    result = train("algo=dqn", *SMALL, *rate, "log.interval=1", "eval.episodes=0")
    updates = [record["updates"] for record in records(result.run_dir)]
    assert "nothing is learnt" in train("algo=dqn", *SMALL, "total_steps=128").summary["notices"][0]
    assert updates[8:10] == [0, 1]
    assert updates[-1] == math.ceil(0.01 * (6400 - 576))


@pytest.mark.parametrize("name", ["rainbow", "sac"])
def test_a_nan_gradient_changes_no_weight_or_priority_and_is_reported(backend, name):
    backend = make_backend(backend)
    algo, _ = make_algo(
        name,
        backend,
        {"continuous": name == "sac"},
        horizon=8,
        updates_per_step=0.02,
        priority_alpha=0.6,
    )
    algo.update(0, 0)
    assert backend.meters.fault() is None
    state = algo.state()
    weights = state["critics" if name == "sac" else "weights"]
    before = weights.clone()
    state["replay.rewards"].fill_(math.nan)
    algo.update(1, 0)
    assert torch.equal(weights, before)
    assert state["replay.tree"].isfinite().all()
    assert algo.diagnostics()["rejected_priorities"] > 0
    owner = "critics" if name == "sac" else "policy.network"
    assert backend.meters.fault().startswith(f"the gradient of {owner}.layers.0")


def test_a_run_that_diverges_names_the_tensor(train):
    wild = ("algo.learning_rate=1e12", "algo.loss=mse", "total_steps=5000")
    with pytest.raises(
        TrainingError, match=r"the gradient of policy\.network\.layers\.\d\.\w+ is not finite"
    ):
        train("algo=dqn", *SMALL, *wild)


class Line(gymnasium.Env):
    """Walk to a goal, which chance seldom reaches in time."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(("achieved_goal", "desired_goal"), gymnasium.spaces.Box(-60, 60, (1,)))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.float32([[0], [self.np_random.choice([-9, 9])]])
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.place = self.place + 2 * action - 1
        goals = {"achieved_goal": self.place, "desired_goal": self.goal}
        return goals, self.compute_reward(**goals), self.compute_terminated(**goals), False, {}

    def compute_terminated(self, achieved_goal, desired_goal, info=None):
        return (achieved_goal == desired_goal).all(-1)

    def compute_reward(self, achieved_goal, desired_goal, info=None):
        return self.compute_terminated(achieved_goal, desired_goal) - 1.0


def test_hindsight_asks_a_gymnasium_env_for_its_rewards(train):
    task = (
        "env.max_steps=9",
        "env.workers=0",
        "total_steps=5000",
        "algo.updates_per_step=0.1",
        "algo.gamma=0.9",
    )
    result = train("algo=dqn", *SMALL, *task, "algo.hindsight=future", "eval.episodes=16", env=Line)
    assert result.eval_return == -8
    assert result.summary["notices"] == [
        "the replay step runs in torch, because the env's compute_reward is Python"
    ]


def test_steps_that_only_reset_an_env_are_not_replayed(train):
    def vector(num_envs):
        return gymnasium.make_vec(
            "runner.gym:runner/probe-v0", num_envs, "sync", step_reward=1, prize=0
        )

    result = train("algo=dqn", *SMALL, "total_steps=4000", "eval.episodes=0", env=vector)
    assert records(result.run_dir)[-1]["q_value"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=sac", "SAC needs continuous actions"),
        ("algo=rainbow env.continuous=1", "need discrete actions"),
        ("algo=dqn algo.hindsight=future", "needs an env with goals"),
        ("algo=dqn env=bit_flip algo.hindsight=final algo.reward_clip=1", "does not apply"),
        ("algo=dqn policy=lstm", "cannot be recurrent"),
        ("algo=dqn algo.action_gap=0.5 env.actions=3 env.banned=1", "does not give that mask"),
        ("algo=dqn algo.storage=uint8", "would round"),
        ("algo=dqn algo.capacity=10 algo.minibatch_size=11", "Raise the capacity"),
        ("algo=rainbow algo.value_low=5 algo.value_high=5", "must be below"),
        ("algo=dqn algo.capacity=1e6 algo.memory_budget=1e6", r"A capacity of [\d,]+ would fit"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(train, tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        train(*words.split())
    assert not any(tmp_path.iterdir())
