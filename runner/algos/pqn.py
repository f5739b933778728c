"""PQN, the parallelised Q-network (Gallici et al., 2024).

It is Q-learning without a replay buffer or a target network. Many envs and a network with
LayerNorm keep it stable instead. `q_loss` is the equation, and `PQN.update` is the algorithm:

    collect a rollout with epsilon-greedy actions
    compute its Q(lambda) returns
    for each epoch, for each minibatch: take a gradient step on `q_loss`

Peng's Q(lambda) returns (Peng and Williams, 1996) are, with V[t] = max_a Q(s[t], a),

    G[t] = r[t] + gamma ((1 - lambda) V[t+1] + lambda G[t+1])

Subtracting V[t] from both sides gives the recursion of GAE, so PPO's `gae` computes them.

pqn_config.py has the config, and pqn_wiring.py binds the steps to their tensors.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from runner.algos import pqn_wiring
from runner.algos.algorithm import joined
from runner.algos.exploration import epsilon
from runner.algos.minibatches import Shuffled, minibatches_due
from runner.algos.ppo import gae
from runner.algos.pqn_config import PQNConfig as PQNConfig
from runner.algos.rewards import RewardNormaliser
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.envs.batch import Envs
from runner.optim.optimiser import Optimiser
from runner.optim.schedules import decay
from runner.policies.distributions import ActionValues, Distribution
from runner.policies.policy import Policy


def q_loss(
    q: ActionValues, *, actions: Tensor, returns: Tensor, weights: Tensor | None = None
) -> dict[str, Tensor]:
    """The squared error of the taken action's Q-value: loss = (Q(s, a) - G)^2 / 2.

    `actions` is `[sample, part]`. The Q(lambda) `returns` and the `weights` are `[sample]`. If an
    action has several parts, the Q-values of all of them are fitted to the same return.
    """
    taken = q.taken(actions)[..., 0]  # [sample, part]
    loss = 0.5 * (taken - returns[:, None]).square().mean(1)
    return {"loss": (loss if weights is None else weights * loss).mean(), "q_value": taken.mean()}


class PQN:
    """To add a term to the loss, edit `q_loss`, or override `loss` in a subclass:

    def loss(self, choice, values, **batch):
        results = super().loss(choice, values, **batch)
        penalty = choice.outputs.square().mean()
        return results | {"loss": results["loss"] + 0.01 * penalty, "penalty": penalty}
    """

    Config = PQNConfig

    def __init__(self, config: PQNConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy = config, policy
        pqn_wiring.build(self, envs, backend, gae)  # sets the attributes listed below

    def update(self, index: int, progress: float) -> None:
        """Collects a rollout and learns from it. `progress` goes from 0 toward 1 over the run."""
        config, per_epoch = self.config, self.minibatch.per_epoch
        self.optimiser.learning_rate.fill_(config.learning_rate * decay(config.schedule, progress))
        self.policy.exploration.fill_(epsilon(config, progress))

        self.collect(index * config.horizon)  # The rollout's values are max_a Q(s, a).
        if self.reward_normaliser:
            self.reward_scale.copy_(config.reward_scale * self.reward_normaliser())
        if self.weights is not None:  # A step in which an agent did not act is left out.
            torch.logical_not(self.rollout.idle, out=self.weights)
        self.estimate()  # `gae` fills `self.returns`, which stay fixed for all epochs.

        first_epoch = index * math.ceil(config.epochs)  # Each epoch of a run has its own shuffle.
        for step in range(minibatches_due(index, config.epochs, per_epoch)):
            epoch, minibatch = divmod(step, per_epoch)
            indices = self.minibatch(first_epoch + epoch, minibatch, progress)
            self.gradient(indices)  # the forward pass, `self.loss` and the backward pass
            self.optimise()  # gradient clipping and the optimiser step
        self.rescale()  # This is last, so that the loss scales observations as `collect` did.

    def loss(self, choice: Distribution, values: Tensor, **batch: Tensor) -> dict[str, Tensor]:
        """Reads the network's outputs as Q-values. Its value head, `values`, is not used."""
        return q_loss(ActionValues(self.policy.spaces.actions, choice.outputs), **batch)

    def columns(self) -> dict[str, Tensor]:
        """Returns `[time, env, ...]` tensors. `loss` gets a minibatch of each, by these names."""
        weights = {} if self.weights is None else {"weights": self.weights}
        return {"returns": self.returns} | weights

    def diagnostics(self) -> dict[str, float]:
        return {
            "explained_variance": self.explained_variance.item(),
            "exploration": self.policy.exploration.item(),
            "learning_rate": self.optimiser.learning_rate.item(),
            "updates": self.optimiser.steps.item(),
        }

    def state(self) -> dict[str, Tensor]:
        parts = {"optimiser": self.optimiser.state(), "rollout": {"states": self.rollout.states}}
        if self.reward_normaliser:
            parts["rewards"] = self.reward_normaliser.state
        return joined(**parts)

    def restart_episodes(self) -> None:
        self.rollout.states.zero_()
        if self.reward_normaliser:
            self.reward_normaliser.state["returns"].zero_()

    # The steps, which read and write the tensors below in place.
    collect: Callable[[int], None]  # takes the number of steps that each env has made so far
    estimate: Callable[[], None]  # runs `gae`
    minibatch: Shuffled  # returns indices into `[time * env]`
    gradient: Callable[[Tensor], None]
    optimise: Callable[[], None]
    rescale: Callable[[], None]  # updates the running mean and variance of the observations
    reward_normaliser: RewardNormaliser | None

    rollout: Rollout
    returns: Tensor  # [time, env]
    weights: Tensor | None  # [time, env]; 0 where an agent did not act
    reward_scale: Tensor
    explained_variance: Tensor
    optimiser: Optimiser
    steps_per_update: int  # env steps
