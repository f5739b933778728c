"""Both backends' optimiser steps against independent answers."""

import copy

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runner.algos.ppo import PPO
from runner.errors import InputError
from runner.optim.optimiser import Optimiser
from runner.optim.schedules import decay
from tests.backends.test_gradient import random_step
from tests.building import (
    assert_close,
    backend_for,
    make_backend,
    on_every_backend,
    optimiser_config,
    random_policy,
)


def polar_steps(matrix):
    """What five Newton-Schulz steps do to the singular values, in float64."""
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


def check_against_torch_optim(backend, config, features, width, depth):
    policy = random_policy(features, 3, width, depth)
    reference = copy.deepcopy(policy).double()
    optimiser = Optimiser(config, policy, policy.hidden_matrices())
    optimiser.learning_rate.fill_(0.01)
    step = backend.optimise(optimiser)

    velocities = {
        w: torch.zeros_like(w) for w in reference.hidden_matrices() if config.name == "muon"
    }
    rest = [parameter for parameter in reference.parameters() if parameter not in velocities]
    adam = torch.optim.Adam(rest, 0.01, (config.beta1, config.beta2), config.epsilon)
    for spread in (1.0, 1e-3, 0.1, 30.0):
        for ours, theirs in zip(policy.parameters(), reference.parameters(), strict=True):
            theirs.grad = ours.grad.normal_(0, spread).double()
        norm = torch.nn.utils.clip_grad_norm_(
            reference.parameters(), config.max_gradient_norm or 1e30
        )
        adam.step()
        for weight, velocity in velocities.items():
            velocity.mul_(0.9).add_(weight.grad)
            weight.data -= 8 * 0.01 * polar_steps(weight.grad + 0.9 * velocity)
        step()
        assert backend.meters.take_means()["gradient_norm"] == pytest.approx(norm.item(), rel=1e-5)
    for ours, theirs in zip(policy.parameters(), reference.parameters(), strict=True):
        assert_close(ours, theirs, 1e-4)


@on_every_backend
@settings(max_examples=12)
@given(
    name=st.sampled_from(["adam", "muon"]),
    limit=st.sampled_from([None, 0.5]),
    beta1=st.sampled_from([0.0, 0.9]),
    sizes=st.tuples(st.integers(1, 130), st.integers(1, 70), st.integers(0, 3)),
)
@example(name="muon", limit=0.5, beta1=0.9, sizes=(150, 137, 2))  # shared among threads
def test_a_step_is_adam_or_muon(kernels, name, limit, beta1, sizes):
    config = optimiser_config(name=name, max_gradient_norm=limit, beta1=beta1)
    check_against_torch_optim(backend_for(kernels), config, *sizes)


def test_a_run_with_muon_on_a_very_wide_network_gets_a_note_that_names_adam(train, monkeypatch):
    monkeypatch.setattr(PPO, "update", lambda *_: None)  # The note comes before the first update.
    monkeypatch.setattr(torch.nn.init, "orthogonal_", torch.nn.init.xavier_normal_)
    result = train("policy.hidden_size=2048", "total_steps=1", "eval.episodes=0", "backend=torch")
    (note,) = result.summary["notices"]
    assert "258 GFLOP" in note  # 5 rounds of 3 products of 2 * 2048^3
    assert "algo.optimiser.name=adam" in note


@pytest.mark.parametrize(("name", "width"), [("adam", 2048), ("muon", 512)])
def test_adam_and_narrower_networks_get_no_note(name, width):
    layer, notes = torch.nn.Linear(width, width), []
    optimiser = Optimiser(optimiser_config(name=name), layer, [layer.weight])
    make_backend("torch", notice=notes.append).optimise(optimiser)
    assert notes == []


def test_a_zero_gradient_moves_nothing(backend):
    policy = random_policy(5, 3, 8, 2)
    optimiser = Optimiser(optimiser_config(), policy, policy.hidden_matrices())
    optimiser.learning_rate.fill_(1)
    before = optimiser.flat.parameters.clone()
    make_backend(backend).optimise(optimiser)()
    assert torch.equal(optimiser.flat.parameters, before)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [("constant", [1, 1, 1]), ("linear", [1, 2 / 3, 0]), ("cosine", [1, 0.75, 0])],
)
def test_schedules_fall_as_named(schedule, factors):
    assert [decay(schedule, progress) for progress in (0, 1 / 3, 1)] == pytest.approx(factors)


def test_an_optimiser_made_after_a_fused_step_is_refused():
    make_backend("fused").gradient(step := random_step(3, 2, 4, 1, 10))
    with pytest.raises(InputError, match="Make each Optimiser before the steps"):
        Optimiser(optimiser_config(), step.policy, [])


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 1e30])
def test_after_a_non_finite_gradient_no_step_changes_a_weight(backend, bad):
    policy, backend = random_policy(3, 2, 4, 1), make_backend(backend)
    optimiser = Optimiser(optimiser_config(), policy, policy.hidden_matrices())
    step, before = backend.optimise(optimiser), optimiser.flat.parameters.clone()
    optimiser.learning_rate.fill_(1)
    for value in (bad, 1):
        optimiser.flat.gradients.fill_(2)
        policy.network.layers[2].weight.grad[0, 0] = value
        step()
    assert torch.equal(optimiser.flat.parameters, before)
    assert backend.meters.fault() == "the gradient of network.layers.2.weight is not finite"


@on_every_backend
def test_muon_is_accurate_on_a_gradient_of_nearly_low_rank(kernels):
    torch.manual_seed(0)
    layer = torch.nn.Linear(32, 200, bias=False)
    optimiser = Optimiser(optimiser_config(name="muon"), layer, [layer.weight])
    optimiser.learning_rate.fill_(1 / 8)
    left, _, right = torch.linalg.svd(torch.randn(200, 32), full_matrices=False)
    gradient = left * torch.logspace(0, -8, 32) @ right
    layer.weight.data.zero_()
    layer.weight.grad.copy_(gradient)
    backend_for(kernels).optimise(optimiser)()
    assert_close(layer.weight, -polar_steps(gradient), 1e-4)
