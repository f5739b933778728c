"""Each gradient against autograd in float64, on a loss that is written out again here."""

import copy

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from runner.algos.ppo import ppo_loss
from runner.backends.steps import Apply, Gradient
from runner.policies.scaling import moments
from tests.building import assert_close, make_backend, random_policy

CLIP, VALUE_WEIGHT, ENTROPY_WEIGHT = 0.2, 0.7, 0.05


def random_step(features, actions, width, depth, samples, scaling="fixed"):
    policy = random_policy(features, actions, width, depth, scaling=scaling)
    observations = torch.randn(samples, features) * (6 if scaling == "running" else 1)
    taken = torch.randint(actions, (samples,))
    with torch.no_grad():
        log_probs = policy(observations)[0].log_softmax(-1)[range(samples), taken]
    columns = {
        "actions": taken,
        "old_log_probs": log_probs + 0.3 * torch.randn(samples),
        "advantages": torch.randn(samples),
        "returns": torch.randn(samples),
    }
    values = {"clip": CLIP, "value_weight": VALUE_WEIGHT, "entropy_weight": ENTROPY_WEIGHT}
    coefficients = {name: torch.tensor(value) for name, value in values.items()}
    return Gradient(policy, ppo_loss, observations, columns, coefficients)


def by_autograd(step, rows):
    policy = copy.deepcopy(step.policy).double()
    policy.zero_grad()
    actions, old, advantages, returns = (column[rows] for column in step.columns.values())
    logits, values = policy(step.observations[rows].double())
    choice = torch.distributions.Categorical(logits=logits)
    ratio = (choice.log_prob(actions) - old).exp()
    bounded = torch.where(advantages > 0, ratio.clamp(max=1 + CLIP), ratio.clamp(min=1 - CLIP))
    terms = {
        "policy_loss": -bounded * advantages,
        "value_loss": (values - returns) ** 2 / 2,
        "entropy": choice.entropy(),
        "kl": ratio - 1 - ratio.log(),
        "clip_fraction": ((ratio - 1).abs() > CLIP).double(),
    }
    means = {name: term.mean() for name, term in terms.items()}
    means["loss"] = (
        means["policy_loss"]
        + VALUE_WEIGHT * means["value_loss"]
        - ENTROPY_WEIGHT * means["entropy"]
    )
    means["loss"].backward()
    return [p.grad for p in policy.parameters()], {name: m.item() for name, m in means.items()}


@torch.no_grad()
def smooth_rows(step):
    """Shuffled, without the few that rounding could put on either side of a ReLU or the clip."""
    hidden, smooth = step.policy.scaling(step.observations), True
    for layer in step.policy.layers:
        if isinstance(layer, torch.nn.ReLU):
            smooth &= hidden.abs().amin(1) > 1e-4
        hidden = layer(hidden)
    log_probs = hidden[:, :-1].log_softmax(1).gather(1, step.columns["actions"][:, None])[:, 0]
    ratio = (log_probs - step.columns["old_log_probs"]).exp()
    rows = torch.nonzero(smooth & (((ratio - 1).abs() - CLIP).abs() > 1e-4))[:, 0]
    return rows[torch.randperm(len(rows))]


def check_against_autograd(backend, size, **shape):
    step = random_step(samples=2 * size + 20, **shape)
    run = backend.gradient(step)
    usable = smooth_rows(step)
    assert len(usable) > size
    for rows in (usable[:size], usable[-1:]):  # the second must not add to the first
        run(rows)
        gradients, diagnostics = by_autograd(step, rows)
        largest = max(gradient.abs().max().item() for gradient in gradients)
        for parameter, expected in zip(step.policy.parameters(), gradients, strict=True):
            # Rounding goes with the size of a sample's terms, even where they cancel.
            assert_close(parameter.grad, expected, floor=max(largest / 10, 1 / len(rows)))
        assert backend.meters.take_means() == pytest.approx(diagnostics, rel=2e-5, abs=2e-6)


CASES = {
    "features": st.integers(1, 140),
    "actions": st.integers(1, 20),
    "width": st.integers(1, 100),
    "depth": st.integers(0, 4),
    "size": st.integers(1, 700),
    "scaling": st.sampled_from(["fixed", "running"]),
}


@given(**CASES)
def test_the_plain_gradient_matches_autograd(**case):
    check_against_autograd(make_backend("torch"), **case)


@given(**CASES)
@example(features=118, actions=3, width=32, depth=2, size=4096, scaling="fixed")
@example(features=3, actions=300, width=257, depth=2, size=65, scaling="fixed")
def test_the_fused_gradient_matches_autograd(instruction_set, **case):
    check_against_autograd(make_backend("fused", instruction_set), **case)


def test_the_fused_gradient_has_the_same_bits_on_any_number_of_threads(instruction_set):
    found = []
    for threads in (1, 2, 5):
        step = random_step(37, 4, 45, 2, 3001)
        make_backend("fused", instruction_set, threads).gradient(step)(torch.arange(3001))
        found.append(
            torch.cat([parameter.grad.flatten() for parameter in step.policy.parameters()])
        )
    assert all(torch.equal(found[0], other) for other in found)


def test_a_nan_observation_is_not_hidden_by_the_kernels(instruction_set):
    step, backend = random_step(5, 3, 8, 2, 10), make_backend("fused", instruction_set)
    step.observations[4, 2] = torch.nan
    backend.gradient(step)(torch.arange(10))
    assert torch.tensor(backend.meters.take_means()["loss"]).isnan()


@given(count=st.integers(1, 9000), features=st.integers(1, 40))
def test_fused_moments_are_exact_beside_a_large_mean(instruction_set, count, features):
    rows = 1000 + torch.randn(count, features, generator=torch.Generator().manual_seed(count))
    outputs = {"mean": torch.zeros(features), "variance": torch.zeros(features)}
    make_backend("fused", instruction_set).apply(Apply(moments, {"rows": rows}, outputs))()
    assert_close(outputs["mean"], rows.double().mean(0), 1e-7)
    assert_close(outputs["variance"], rows.double().var(0, correction=0))
