"""Allocates PPO's tensors, and binds its steps to them."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from runner.algos.minibatches import Prioritised, Shuffled
from runner.algos.rewards import RewardNormaliser
from runner.backends.rollout import Rollout
from runner.backends.steps import Apply, Collect, Gradient, Tensors
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser

if TYPE_CHECKING:
    from runner.algos.ppo import PPO


def build(ppo: "PPO", envs: Envs, gae: Callable[..., Tensors]) -> None:
    """Sets the attributes that `PPO` declares. `gae` is the function that `ppo.estimate` runs."""
    config, policy, backend = ppo.config, ppo.policy, ppo.backend
    ppo.steps_per_update = config.horizon * envs.count
    ppo.optimiser = Optimiser(config.optimiser, policy, policy.hidden_matrices())
    _allocate(ppo, envs)
    ppo.collect = backend.collect(Collect(policy, envs, ppo.rollout))
    _bind_advantages(ppo, gae)
    _bind_minibatches(ppo, envs)
    _bind_gradient(ppo)
    ppo.optimise = backend.optimise(ppo.optimiser)
    ppo.rescale = backend.rescale(policy.scaling, ppo.rollout.samples().observations)
    ppo.epochs = 0.0


def _allocate(ppo: "PPO", envs: Envs) -> None:
    config = ppo.config
    ppo.rollout = rollout = Rollout.zeros(
        config.horizon, envs.count, envs.spaces, ppo.backend.device, ppo.policy.state_size
    )
    scalar = partial(rollout.rewards.new_full, ())
    ppo.kl = scalar(0)
    ppo.reward_scale = scalar(config.reward_scale)
    ppo.coefficients = {name: scalar(getattr(config, name) or 0) for name in ppo.loss_settings}


def _bind_advantages(ppo: "PPO", gae: Callable[..., Tensors]) -> None:
    config, backend, rollout = ppo.config, ppo.backend, ppo.rollout
    reward_clip = config.reward_clip or math.inf
    ppo.reward_normaliser = (
        RewardNormaliser(backend, rollout, config.gamma, reward_clip)
        if config.normalise_rewards
        else None
    )
    clips = (config.vtrace_rho_clip, config.vtrace_c_clip) if config.vtrace else None
    step = gae_step(
        gae, rollout, ppo.reward_scale, config.gamma, config.gae_lambda, reward_clip, clips
    )
    ppo.values, ppo.ratios, results = step.inputs["values"], step.inputs["ratios"], step.outputs
    ppo.advantages, ppo.returns = results["advantages"], results["returns"]
    ppo.explained_variance = results["explained_variance"]
    ppo.estimate = backend.apply(step)
    ppo.normalise = backend.standardise(ppo.advantages, results["mean"], results["variance"])


def gae_step(
    gae: Callable[..., Tensors],
    rollout: Rollout,
    reward_scale: Tensor,
    gamma: float,
    gae_lambda: float,
    reward_clip: float,
    vtrace_clips: tuple[float, float] | None = None,
) -> Apply:
    """Returns the step that runs `gae` on the rollout, and allocates its outputs."""
    rewards, (rho_clip, c_clip) = rollout.rewards, vtrace_clips or (1, 1)
    return Apply(
        gae,
        inputs={
            "rewards": rewards,
            # V-trace overwrites its values during an update, so it needs a copy of the rollout's.
            "values": rollout.values.clone() if vtrace_clips else rollout.values,
            "final_values": rollout.final_values,
            "terminated": rollout.terminated,
            "truncated": rollout.truncated,
            "ratios": torch.ones_like(rewards),
            "reward_scale": reward_scale,
        },
        outputs={name: torch.zeros_like(rewards) for name in ("advantages", "returns")}
        | {name: rewards.new_zeros(()) for name in ("mean", "variance", "explained_variance")},
        settings={
            "gamma": gamma,
            "gae_lambda": gae_lambda,
            "reward_clip": reward_clip,
            "rho_clip": rho_clip,
            "c_clip": c_clip,
        },
        serial=True,
    )


def _bind_minibatches(ppo: "PPO", envs: Envs) -> None:
    config, backend = ppo.config, ppo.backend
    size, alpha = config.minibatch_size, config.priority_alpha
    ppo.minibatch = (
        Prioritised(backend, envs, ppo.advantages, size, alpha, config.priority_beta)
        if alpha
        else Shuffled(backend, envs, config.horizon, size, segments=ppo.policy.state_size > 0)
    )
    weighted = alpha or envs.idle is not None
    ppo.weights = torch.ones_like(ppo.rollout.rewards) if weighted else None


def _bind_gradient(ppo: "PPO") -> None:
    outputs = {"kl": ppo.kl} if ppo.config.kl_limit else {}
    if ppo.config.vtrace:
        outputs |= {"ratios": ppo.ratios.flatten(), "values": ppo.values[:-1].flatten()}
    columns = {name: column.flatten(0, 1) for name, column in ppo.columns().items()}
    samples, size = ppo.rollout.samples(), ppo.config.minibatch_size
    ppo.gradient = ppo.backend.gradient(
        Gradient(ppo.policy, ppo.loss, samples, columns, ppo.coefficients, outputs, size)
    )
