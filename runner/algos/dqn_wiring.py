"""Builds DQN's networks and replay buffer, binds its steps, and lists what a checkpoint saves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from runner.algos.algorithm import joined
from runner.algos.experience import Experience
from runner.algos.noise import Noisy, Normals, Spread
from runner.algos.target_network import copy_of, lag
from runner.backends.backend import Backend
from runner.backends.steps import Apply, Differentiate
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser

if TYPE_CHECKING:
    from runner.algos.dqn import DQN


class NoisyLayerSteps(NamedTuple):
    """The steps that noisy layers add to a gradient step."""

    resample_online: Sequence[Apply] = ()
    resample_target: Sequence[Apply] = ()
    backward: Sequence[Apply] = ()  # sets the sigmas' gradients


def build(dqn: "DQN", envs: Envs, backend: Backend) -> NoisyLayerSteps:
    """Sets the attributes that `DQN` declares."""
    config, policy = dqn.config, dqn.policy
    online = Spread(policy, config.noisy_deviation * config.noisy)
    target = copy_of(online)
    dqn.optimiser = Optimiser(config.optimiser, online, policy.hidden_matrices())
    dqn.update_target = lag(target, dqn.optimiser, config.target_share, config.target_interval)
    dqn.normals = Normals(2 * sum(online.sides), envs.seed, backend)

    dqn.online, dqn.target, noisy_layers = online.policy, target.policy, NoisyLayerSteps()
    if config.noisy:
        noisy_online, noisy_target = map(Noisy, (online, target), dqn.normals.values.chunk(2))
        dqn.online, dqn.target = noisy_online.policy, noisy_target.policy
        resample_online = [dqn.normals.draw, *noisy_online.perturb]
        noisy_layers = NoisyLayerSteps(resample_online, noisy_target.perturb, noisy_online.back)
    dqn.resample_noise = backend.repeat(*noisy_layers.resample_online)

    dqn.experience = Experience(config, dqn.online, envs, backend)
    dqn.steps_per_update = dqn.experience.steps
    # Subclasses from earlier releases use these names.
    vars(dqn).update(learning=online, follow=dqn.update_target, shake=dqn.resample_noise)
    return noisy_layers


def gradient(dqn: "DQN") -> Differentiate:
    networks = {"online": dqn.online, "target": dqn.target}
    outputs = {"errors": dqn.experience.errors}
    return Differentiate(dqn.objective, networks, ["online"], dqn.experience.batch, outputs)


def state(dqn: "DQN") -> dict[str, Tensor]:
    return {
        "weights": dqn.optimiser.flat.parameters,  # with the noisy layers' deviations
        "target": dqn.update_target.inputs["target"],
        "noise": dqn.normals.key,
    } | joined(optimiser=dqn.optimiser.state(), replay=dqn.experience.buffer.state())
