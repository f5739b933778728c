"""Checks whole off-policy updates on the kernels against the same updates by autograd."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.algos import dqn, sac
from tests.algos.off_policy import make_algo
from tests.building import NETWORKS, assert_close, edit, make_backend

SHARED = {
    "minibatch_size": st.integers(1, 150),
    "n_step": st.integers(1, 3),
    "priority_alpha": st.sampled_from([0, 0.6]),
    "reward_scale": st.sampled_from([0.3, 2]),
    "target_interval": st.integers(1, 2),
    "target_share": st.sampled_from([0.3, 1]),
}
PROBE = {"length": st.integers(1, 4), "parts": st.integers(1, 3), "truncate": st.integers(0, 1)}
CASES = {
    "dqn": (
        PROBE
        | {
            "actions": st.integers(3, 9),
            "banned": st.integers(0, 2),
            "pixels": st.sampled_from([0, 5]),
        },
        SHARED
        | dict.fromkeys(("double", "duelling", "noisy"), st.booleans())
        | {"loss": st.sampled_from(["c51", "mse", "huber"]), "atoms": st.integers(2, 40)}
        | {"value_low": st.just(-1), "value_high": st.just(1.5), "exploration_start": st.just(0.5)},
    ),
    "sac": (
        PROBE | {"continuous": st.just(1)},
        SHARED | {"learn_temperature": st.booleans(), "critic_hidden_size": st.integers(1, 40)},
    ),
}


def two_updates(name, backend, env, network, changes):
    algo, _ = make_algo(
        name, backend, env, network, horizon=15, updates_per_step=1 / 150, **changes
    )
    for index in range(2):
        algo.update(index, index / 10)
    optimisers = [part for part in vars(algo).values() if hasattr(part, "flat")]
    results = algo.state() | backend.meters.take_means() | {"errors": algo.experience.errors}
    return results | {f"gradient {i}": each.flat.gradients for i, each in enumerate(optimisers)}


def assert_same_results(fused, plain):
    assert fused.keys() == plain.keys()
    for key in plain:
        if torch.as_tensor(plain[key]).numel():
            assert_close(fused[key], plain[key], 2e-4, floor=0.01)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3)
@given(data=st.data(), network=NETWORKS)
def test_fused_losses_gradients_and_weights_match_autograd(instruction_set, name, data, network):
    case = [data.draw(st.fixed_dictionaries(strategies)) for strategies in CASES[name]]
    fused, plain, alone = (
        two_updates(name, make_backend(kind, instruction_set, threads), case[0], network, case[1])
        for kind, threads in (("fused", 3), ("torch", 1), ("fused", 1))
    )
    assert_same_results(fused, plain)
    for key in fused:
        assert torch.equal(torch.as_tensor(fused[key]), torch.as_tensor(alone[key])), key


def checked_updates(name, kind=None):
    """Returns the fused results, after checking them against torch's."""
    env = {"continuous": name == "sac"}
    fused, plain = (
        two_updates(name, make_backend(backend), env, None, {"kind": kind})
        for backend in ("fused", "torch")
    )
    assert_same_results(fused, plain)
    return fused


def test_an_objective_with_an_operation_of_its_own_stays_fused():
    class Penalised(dqn.DQN):
        def objective(self, online, target, **batch):
            results = super().objective(online, target, **batch)
            return results | {"size": online(batch["observations"]).square().mean()}

    assert checked_updates("dqn", Penalised)["size"] > 0


def test_an_objective_with_other_network_calls_stays_fused():
    class Twice(dqn.DQN):
        """It uses no target network, and makes one forward pass that the loss ignores."""

        def objective(self, online, target, **batch):
            online(batch["next_observations"])
            return super().objective(online, online, **batch)

    assert checked_updates("dqn", Twice)["gradient 0"].any()


def differs_from_the_usual(results, name):
    usual = two_updates(name, make_backend("torch"), {"continuous": name == "sac"}, None, {})
    return (results["gradient 0"] - usual["gradient 0"]).abs().max() > 1e-3


def test_a_gradient_through_the_next_values_is_passed_on():
    class Residual(dqn.DQN):
        def objective(self, online, target, observations, next_observations, **batch):
            next_q, space = online(next_observations), self.policy.spaces.actions
            settings = {"space": space, "reward_scale": 1, "huber_limit": 1}
            return dqn.td_loss(online(observations), next_q, next_q, **batch, **settings)

    assert differs_from_the_usual(checked_updates("dqn", Residual), "dqn")


@pytest.mark.parametrize(
    ("name", "owner", "function"), [("rainbow", dqn, "project"), ("sac", sac.Squashed, "at")]
)
def test_an_edit_below_a_loss_stays_fused_and_takes_effect(monkeypatch, name, owner, function):
    with monkeypatch.context() as patch:
        edit(patch, owner, function, lambda original, a, b, *rest: original(a, 0.5 * b, *rest))
        edited = checked_updates(name)
    assert differs_from_the_usual(edited, name)


def test_phases_are_ranges_for_the_profiler():
    algo, _ = make_algo("rainbow", make_backend("torch"), horizon=8, updates_per_step=0.01)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        algo.update(0, 0)
    phases = ("collect", "insert", "sample", "gradient", "optimise", "prioritise", "blend")
    assert {event.name for event in profile.events()} >= {f"runner.{phase}" for phase in phases}
