"""Builds SAC's networks and replay buffer, binds its steps, and lists what a checkpoint saves."""

import math
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from runner.algos.algorithm import joined
from runner.algos.experience import Experience
from runner.algos.noise import Normals
from runner.algos.rewards import ReturnRange
from runner.algos.target_network import copy_of, lag
from runner.backends.backend import Backend
from runner.backends.steps import Differentiate, Tensors
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.estimator import CategoricalCritics, Critics, Estimator
from runner.policies.layers import Constants
from runner.policies.policy import Policy

if TYPE_CHECKING:
    from runner.algos.sac import SAC


def _scaled_objective(sac: "SAC", scale: Tensor, returns: Tensor, **others: Any) -> Tensors:
    """Scales outside `critic_objective`, so that `normalise_rewards` also holds in a subclass."""
    return sac.critic_objective(returns=scale * returns, **others)


def build(
    sac: "SAC", policy: Policy, envs: Envs, backend: Backend
) -> tuple[Differentiate, Differentiate]:
    """Sets the attributes that `SAC` declares, and returns its two gradient steps."""
    config, limit = sac.config, sac.config.value_limit
    sac.support = torch.linspace(-limit, limit, config.atoms).to(backend.device)
    sac.critics = critics = (
        Critics(policy, config.critic)
        if config.atoms == 1
        else CategoricalCritics(policy, config.critic, sac.support)
    ).to(backend.device)
    temperature = Estimator(policy, Constants(1, math.log(config.temperature))).to(backend.device)
    networks = {"policy": policy, "critics": critics, "temperature": temperature}
    actor_networks = ["policy", "temperature"] if config.learn_temperature else ["policy"]
    target = copy_of(critics)
    sac.critic_optimiser = Optimiser(
        config.optimiser, nn.ModuleDict({"critics": critics}), critics.hidden_matrices()
    )
    sac.actor_optimiser = Optimiser(
        config.optimiser,
        nn.ModuleDict({name: networks[name] for name in actor_networks}),
        policy.hidden_matrices(),
        "policy_gradient_norm",
    )
    update_target = lag(target, sac.critic_optimiser, config.target_share, config.target_interval)
    sac.update_target = vars(sac)["follow"] = update_target  # Earlier releases named it `follow`.

    sac.experience = experience = Experience(config, policy, envs, backend)
    sac.steps_per_update = experience.steps
    batch = {name: tensor for name, tensor in experience.batch.items() if name != "next_masks"}
    objective: Callable[..., Tensors] = sac.critic_objective
    sac.return_range = None
    if config.normalise_rewards:
        sac.return_range = ReturnRange(backend, experience.rollout, config.gamma, limit)
        # As a method, it lets the engine leave SAC's training loop out of the values it watches.
        objective = MethodType(partial(_scaled_objective, scale=sac.return_range.scale), sac)
    sac.normals = Normals(2 * batch["actions"].numel(), envs.seed, backend)
    next_noise, noise = sac.normals.values.view(2, *batch["actions"].shape)

    critic_gradient = Differentiate(
        objective,
        networks=networks | {"target": target},
        learn=["critics"],
        tensors=batch | {"noise": next_noise},
        outputs={"errors": experience.errors},
    )
    actor_gradient = Differentiate(
        sac.actor_objective,
        networks=networks,
        learn=actor_networks,
        tensors={"observations": batch["observations"], "noise": noise},
        name="policy_gradient",
    )
    return critic_gradient, actor_gradient


def state(sac: "SAC") -> dict[str, Tensor]:
    return {
        "actor": sac.actor_optimiser.flat.parameters,
        "critics": sac.critic_optimiser.flat.parameters,
        "target": sac.update_target.inputs["target"],
        "noise": sac.normals.key,
    } | joined(
        actor_optimiser=sac.actor_optimiser.state(),
        critic_optimiser=sac.critic_optimiser.state(),
        replay=sac.experience.buffer.state(),
        rewards=sac.return_range.state if sac.return_range else {},
    )
