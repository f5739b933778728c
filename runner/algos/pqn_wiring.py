"""Allocates PQN's tensors, and binds its steps to them."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from runner.algos.minibatches import Shuffled
from runner.algos.ppo_wiring import gae_step
from runner.algos.rewards import RewardNormaliser
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect, Differentiate, Gradient, Network, Tensors
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.distributions import ActionValues
from runner.policies.policy import Policy

if TYPE_CHECKING:
    from runner.algos.pqn import PQN


def build(pqn: "PQN", envs: Envs, backend: Backend, gae: Callable[..., Tensors]) -> None:
    """Sets the attributes that `PQN` declares. `gae` is the function that `pqn.estimate` runs."""
    config, policy, masked = pqn.config, pqn.policy, envs.spaces.actions.masked
    pqn.steps_per_update = config.horizon * envs.count
    pqn.optimiser = Optimiser(config.optimiser, policy, policy.hidden_matrices())
    pqn.rollout = rollout = Rollout.zeros(
        config.horizon, envs.count, envs.spaces, backend.device, policy.state_size, sequels=masked
    )
    pqn.weights = None if envs.idle is None else torch.ones_like(rollout.rewards)
    pqn.collect = backend.collect(Collect(policy, envs, rollout, max_q=True))
    if masked:
        pqn.collect = _with_masked_bootstrap(pqn.collect, policy, rollout, backend)
    _bind_returns(pqn, backend, gae)

    size, samples = config.minibatch_size, rollout.samples()
    pqn.minibatch = Shuffled(backend, envs, config.horizon, size, segments=policy.state_size > 0)
    columns = {name: column.flatten(0, 1) for name, column in pqn.columns().items()}
    pqn.gradient = backend.gradient(Gradient(policy, pqn.loss, samples, columns, {}, {}, size))
    pqn.optimise = backend.optimise(pqn.optimiser)
    pqn.rescale = backend.rescale(policy.scaling, samples.observations)


def _bind_returns(pqn: "PQN", backend: Backend, gae: Callable[..., Tensors]) -> None:
    config, rollout, rewards = pqn.config, pqn.rollout, pqn.rollout.rewards
    reward_clip = config.reward_clip or math.inf
    pqn.reward_normaliser = (
        RewardNormaliser(backend, rollout, config.gamma, reward_clip)
        if config.normalise_rewards
        else None
    )
    pqn.reward_scale = rewards.new_full((), config.reward_scale)
    step = gae_step(gae, rollout, pqn.reward_scale, config.gamma, config.q_lambda, reward_clip)
    pqn.returns = step.outputs["returns"]
    pqn.explained_variance = step.outputs["explained_variance"]
    pqn.estimate = backend.apply(step)


def _with_masked_bootstrap(
    collect: Callable[[int], None], policy: Policy, rollout: Rollout, backend: Backend
) -> Callable[[int], None]:
    """Adds a forward pass, because `collect` has no mask where it computes a bootstrap value."""
    space = policy.spaces.actions

    def max_q(network: Network, observations: Tensor, masks: Tensor) -> Tensors:
        values = ActionValues(space, network(observations), masks).highest()
        return {"next_q_value": values.mean(), "values": values}

    inputs = {"observations": rollout.next_observations, "masks": rollout.next_masks}
    rows = {name: tensor.flatten(0, 1) for name, tensor in inputs.items()}
    outputs = {"values": rollout.final_values.view(-1)}
    step = Differentiate(max_q, {"network": policy}, [], rows, outputs, "bootstrap")
    bootstrap = backend.repeat(step)

    def run(first_step: int) -> None:
        collect(first_step)
        bootstrap(1)
        rollout.values[-1] = rollout.final_values[-1]

    return run
