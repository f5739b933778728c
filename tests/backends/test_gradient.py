"""Checks each gradient against autograd in float64, on an independent copy of PPO's loss."""

import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.algos.ppo import ppo_loss
from runner.backends.rollout import Samples
from runner.backends.steps import Apply, Gradient
from runner.envs.actions import Actions
from runner.envs.observations import Field, Observations
from runner.policies.recurrent import MinGRU
from runner.policies.scaling import moments
from tests.backends.recurrent_modules import MODULES
from tests.building import (
    KINDS,
    NETWORKS,
    assert_close,
    backend_for,
    joint_log_prob,
    make_backend,
    on_every_backend,
    random_policy,
    torch_distributions,
)

COEFFICIENTS = {"clip": 0.2, "value_clip": 0.3, "value_weight": 0.7, "entropy_weight": 0.05}
CLIP, VALUE_CLIP, VALUE_WEIGHT, ENTROPY_WEIGHT = COEFFICIENTS.values()


@torch.no_grad()
def random_step(features, actions, width, depth, envs, times=1, extras=(), in_bytes=False, **rest):
    """A rollout in which a fifth of the steps start an episode."""
    field = Field((features,), "uint8", high=255) if in_bytes else Field((features,))
    policy = random_policy(Observations((field,)), actions, width, depth, **rest)
    count, space = envs * times, policy.spaces.actions
    observations = torch.randn(count, features)
    if policy.scaling.running:
        policy.scaling.limit.fill_(1.5)
    if in_bytes:
        observations = torch.randint(256, (count, features), dtype=torch.uint8)
    masks = torch.rand(count, space.mask_size) < 0.6
    for part in masks.split(space.choices, 1) if space.masked else []:
        part[range(count), torch.randint(part.shape[1], (count,))] = True
    starts, states = torch.rand(count) < 0.2, torch.randn(envs, policy.state_size)
    outputs, values, _ = policy(observations, states, starts)
    parts = torch_distributions(space, outputs, masks)
    taken = torch.stack([part.sample() for part in parts], 1)
    optional = {"old_values": values + 0.4 * torch.randn(count), "weights": torch.rand(count) + 0.5}
    columns = {
        "old_log_probs": joint_log_prob(parts, taken) + 0.3 * torch.randn(count),
        "advantages": torch.randn(count),
        "returns": torch.randn(count),
    } | {name: optional[name] for name in extras}
    coefficients = {name: torch.tensor(value) for name, value in COEFFICIENTS.items()}
    kept = {"ratios": torch.zeros(count), "values": torch.zeros(count), "kl": torch.zeros(())}
    samples = Samples(observations, masks, taken, starts, states)
    return Gradient(policy, ppo_loss, samples, columns, coefficients, kept)


def exact_terms(step):
    """Returns a float64 policy, each sample's loss terms, and its distance from any kink."""
    policy, samples, columns = copy.deepcopy(step.policy).double(), step.samples, step.columns
    policy.zero_grad()
    kinks = []
    for layer in policy.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.register_forward_pre_hook(lambda _, inputs: kinks.append(inputs[0].clone()))
        if isinstance(layer, MinGRU):
            layer.gates.register_forward_hook(lambda *call: kinks.append(call[2].chunk(3, -1)[0]))
    outputs, values, _ = policy(
        samples.observations.double(), samples.states.double(), samples.starts
    )
    parts = torch_distributions(policy.spaces.actions, outputs, samples.masks)
    ratio = (joint_log_prob(parts, samples.actions) - columns["old_log_probs"]).exp()
    advantages, returns = columns["advantages"], columns["returns"]
    bounded = torch.where(advantages > 0, ratio.clamp(max=1 + CLIP), ratio.clamp(min=1 - CLIP))
    kinks.append(((ratio - 1).abs() - CLIP) / 10)
    error = (values - returns).abs()
    if (old := columns.get("old_values")) is not None:
        moved = values - old
        clipped = (old + moved.sign() * VALUE_CLIP - returns).abs()
        kinks += [moved.abs() - VALUE_CLIP, clipped - error]
        error = torch.where((moved.abs() > VALUE_CLIP) & (clipped > error), clipped, error)
    terms = {
        "policy_loss": -bounded * advantages,
        "value_loss": error**2 / 2,
        "entropy": sum(part.entropy() for part in parts),
        "kl": ratio - 1 - ratio.log(),
        "clip_fraction": ((ratio - 1).abs() > CLIP).double(),
    }
    loss = (
        terms["policy_loss"]
        + VALUE_WEIGHT * terms["value_loss"]
        - ENTROPY_WEIGHT * terms["entropy"]
    )
    terms |= {"loss": columns.get("weights", 1) * loss, "ratios": ratio, "values": values}
    distances = torch.cat([kink.reshape(len(ratio), -1) for kink in kinks], 1).abs()
    return policy, terms, distances.where(distances != 0, 1).amin(1)  # an exact 0 is not rounded


def normalising_loss(choice, values, *, advantages, **rest):
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return ppo_loss(choice, values, advantages=advantages, **rest)


def normalised_within(rows, step):
    advantages = step.columns["advantages"].double()
    advantages = (advantages - advantages[rows].mean()) / advantages[rows].std()
    return replace(step, columns=step.columns | {"advantages": advantages})


def check_against_autograd(backend, network, size, times, normalise=False, **rest):
    envs = 2 * -(-size // times) + 20
    step = random_step(envs=envs, times=times, **network, **rest)
    run = backend.gradient(replace(step, loss=normalising_loss) if normalise else step)
    policy, terms, margins = exact_terms(step)
    # Shuffled, without the few that rounding could put on either side of a kink.
    units = torch.arange(times * envs).view(times if policy.state_size else 1, -1).T
    usable = units[margins[units].amin(1) > 1e-5]
    usable, count = usable[torch.randperm(len(usable))], -(-size // units.shape[1])
    assert len(usable) > count
    for rows in (usable[:count].flatten(), usable[-1]):  # the second must not add to the first
        run(rows)
        if normalise:
            policy, terms, _ = exact_terms(normalised_within(rows, step))
        means = {name: term[rows].mean() for name, term in terms.items()}
        gradients = torch.autograd.grad(means["loss"], [*policy.parameters()], retain_graph=True)
        largest = max(gradient.abs().max().item() for gradient in gradients)
        for parameter, expected in zip(step.policy.parameters(), gradients, strict=True):
            # Rounding goes with the size of a sample's terms, even where they cancel.
            assert_close(parameter.grad, expected, 4e-5, floor=max(largest / 10, 1 / len(rows)))
        for name in ("ratios", "values"):
            assert_close(step.outputs[name][rows], terms[name][rows], 4e-5, floor=1)
            del means[name]
        assert_close(step.outputs["kl"], means["kl"], floor=1)
        expected = {name: mean.item() for name, mean in means.items()}
        assert backend.meters.take_means() == pytest.approx(expected, rel=4e-5, abs=1e-5)


def discrete(choices, masked):
    return Actions((len(choices),), tuple(choices), masked=masked)


def continuous(parts):
    return Actions((parts,), low=(-1.0,) * parts, high=(1.0,) * parts)


CASES = {
    "features": st.integers(1, 140),
    "in_bytes": st.booleans(),
    "actions": st.one_of(
        st.builds(discrete, st.lists(st.integers(1, 12), min_size=1, max_size=3), st.booleans()),
        st.builds(continuous, st.integers(1, 6)),
    ),
    "network": NETWORKS,
    "size": st.integers(1, 400),
    "times": st.integers(1, 9),
    "scaling": st.sampled_from(["fixed", "running"]),
    "extras": st.sets(st.sampled_from(["old_values", "weights"])),
}


@on_every_backend
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(**CASES)
def test_the_gradient_matches_autograd(kernels, kind, **case):
    check_against_autograd(backend_for(kernels), kind=kind, **case)


@pytest.mark.parametrize(
    ("kind", "features", "actions", "width", "size", "times"),
    [
        ("mlp", 118, 3, 32, 4096, 1),
        ("mlp", 3, 300, 257, 65, 1),
        ("mingru", 118, 3, 64, 640, 64),
        ("mingru", 5, 3, 9, 600, 150),
        ("lstm", 7, 3, 128, 600, 32),
        ("lstm", 7, 3, 5, 600, 70),
    ],
)
def test_large_shapes_match_autograd(instruction_set, kind, features, actions, width, size, times):
    backend, network = make_backend("fused", instruction_set), {"width": width, "depth": 2}
    check_against_autograd(
        backend, network, size, times, kind=kind, features=features, actions=actions
    )


# A tile has 64 rows. It holds several sequences of 7 steps, one of 64, and none of 65.
@pytest.mark.parametrize(("times", "normalise"), [(7, False), (7, True), (64, False), (65, True)])
@pytest.mark.parametrize("kind", ["mingru", "lstm", *MODULES])
def test_recurrent_gradients_match_autograd_at_any_horizon(kind, times, normalise):
    case = {"kind": kind, "features": 4, "actions": 3, "normalise": normalise}
    check_against_autograd(
        make_backend("fused"), {"width": 5, "depth": 1}, 20 * times, times, **case
    )


@pytest.mark.parametrize(
    ("kind", "actions"), [("mlp", continuous(2)), ("mingru", discrete((4, 3), True)), ("lstm", 3)]
)
def test_the_gradient_has_the_same_bits_on_any_number_of_threads(instruction_set, kind, actions):
    found = []
    for threads in (1, 2, 5):
        step = random_step(37, actions, 45, 2, 301, 7, kind=kind, separate_critic=True)
        rows = torch.arange(7 * 301).view(7, 301).T[torch.randint(301, (200,))].flatten()
        make_backend("fused", instruction_set, threads).gradient(step)(rows)
        gradients = [parameter.grad.flatten() for parameter in step.policy.parameters()]
        found.append(torch.cat([*gradients, step.outputs["ratios"]]))
    assert all(torch.equal(found[0], other) for other in found)


@pytest.mark.parametrize(
    ("kind", "activation"), [("mlp", "relu"), ("mingru", "tanh"), ("lstm", "gelu")]
)
def test_a_nan_observation_is_not_hidden_by_the_kernels(instruction_set, kind, activation):
    step = random_step(5, 3, 8, 2, 10, kind=kind, activation=activation)
    step.samples.observations[4, 2] = torch.nan
    backend = make_backend("fused", instruction_set)
    backend.gradient(step)(torch.arange(10))
    assert torch.tensor(backend.meters.take_means()["loss"]).isnan()


@on_every_backend
@pytest.mark.parametrize("shape", [(1, 1), (77, 40), (9000, 19)])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_moments_are_exact_for_bytes_and_beside_a_large_mean(kernels, shape, in_bytes):
    torch.manual_seed(0)
    rows = torch.randint(256, shape, dtype=torch.uint8) if in_bytes else 1000 + torch.randn(shape)
    outputs = {"mean": torch.zeros(shape[1]), "variance": torch.zeros(shape[1])}
    backend_for(kernels).apply(Apply(moments, {"rows": rows}, outputs))()
    assert_close(outputs["mean"], rows.double().mean(0), 1e-7 if kernels else 2e-5)
    assert_close(outputs["variance"], rows.double().var(0, correction=0))
