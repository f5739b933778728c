"""Builds TD3's networks and replay buffer, binds its steps, and lists what a checkpoint saves."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from runner.algos.algorithm import joined
from runner.algos.experience import Experience
from runner.algos.noise import Normals
from runner.algos.target_network import copy_of, lag
from runner.backends.backend import Backend
from runner.backends.steps import Differentiate
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.policies.estimator import Critics

if TYPE_CHECKING:
    from runner.algos.td3 import TD3


def build(td3: "TD3", envs: Envs, backend: Backend) -> tuple[Differentiate, Differentiate]:
    """Sets the attributes that `TD3` declares, and returns its two gradient steps."""
    config, policy = td3.config, td3.policy
    td3.critics = critics = Critics(policy, config.critic).to(backend.device)
    target_policy, target_critics = copy_of(policy), copy_of(critics)
    td3.critic_optimiser = Optimiser(
        config.optimiser, nn.ModuleDict({"critics": critics}), critics.hidden_matrices()
    )
    td3.actor_optimiser = Optimiser(
        config.optimiser,
        nn.ModuleDict({"policy": policy}),
        policy.hidden_matrices(),
        "policy_gradient_norm",
    )
    share, interval = config.target_share, config.target_interval
    td3.update_target_policy = lag(target_policy, td3.actor_optimiser, share, interval)
    # The interval counts the actor's steps, and the critics take `policy_delay` for each of them.
    td3.update_target_critics = lag(
        target_critics, td3.critic_optimiser, share, interval * config.policy_delay
    )

    td3.experience = experience = Experience(config, policy, envs, backend)
    td3.steps_per_update = experience.steps
    batch = {name: tensor for name, tensor in experience.batch.items() if name != "next_masks"}
    td3.normals = Normals(batch["actions"].numel(), envs.seed, backend)

    targets = {"target_policy": target_policy, "target_critics": target_critics}
    critic_gradient = Differentiate(
        td3.critic_objective,
        networks={"critics": critics, **targets},
        learn=["critics"],
        tensors=batch | {"noise": td3.normals.values.view_as(batch["actions"])},
        outputs={"errors": experience.errors},
    )
    actor_gradient = Differentiate(
        td3.actor_objective,
        networks={"policy": policy, "critics": critics},
        learn=["policy"],
        tensors={"observations": batch["observations"]},
        name="policy_gradient",
    )
    return critic_gradient, actor_gradient


def state(td3: "TD3") -> dict[str, Tensor]:
    return {
        "critics": td3.critic_optimiser.flat.parameters,
        "target_policy": td3.update_target_policy.inputs["target"],
        "target_critics": td3.update_target_critics.inputs["target"],
        "noise": td3.normals.key,
    } | joined(
        actor_optimiser=td3.actor_optimiser.state(),
        critic_optimiser=td3.critic_optimiser.state(),
        replay=td3.experience.buffer.state(),
    )
