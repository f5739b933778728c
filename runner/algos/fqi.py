"""Fitted Q-iteration (Ernst et al., 2005), with a quadratic Q-function (Bradtke, 1992).

With s = (observation, 1) and z = (s, action), Q = z' H z. The greedy action is then linear in s,
and the value is s' P s. `FQI.update` is the algorithm:

    collect a rollout, with noise on the greedy actions
    repeat: fit H to reward + gamma V(next s) by least squares, and maximise it to get the next P

Near an equilibrium of a deterministic env the fit is exact, and so it has no sampling noise.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from runner.algos.fqi_config import FQIConfig as FQIConfig
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.cpu import torch_threads
from runner.envs.batch import Envs
from runner.errors import InputError, TrainingError
from runner.policies.policy import Policy

Mean = Callable[[Tensor, Tensor], Tensor]  # the mean outer product of two `[sample, ...]` matrices

_MIN_VARIANCE = 1e-13  # A combination of standardised features that varies less is rounding error.


def products(rows: Tensor) -> Tensor:
    """Maps `[sample, n]` to the products of all pairs, `[sample, n (n + 1) / 2]`."""
    first, second = torch.triu_indices(rows.shape[1], rows.shape[1])
    return rows[:, first] * rows[:, second]


def whitening(rows: Tensor, mean: Mean) -> Tensor:
    """Returns a `[feature, rank]` matrix that makes the rows' second moment the identity."""
    moments = mean(rows, rows)
    scales = moments.diagonal().rsqrt().nan_to_num(posinf=0)
    variances, directions = torch.linalg.eigh(moments * scales * scales[:, None])
    kept = variances > _MIN_VARIANCE
    matrix: Tensor = scales[:, None] * directions[:, kept] * variances[kept].rsqrt()
    return matrix


def fit_quadratics(inputs: Tensor, targets: Tensor, mean: Mean) -> Tensor:
    """Returns `[n, n, target]`: the symmetric H of each target that best gives it as z' H z."""
    whiten = whitening(inputs, mean)  # The products of correlated inputs could not be told apart.
    features, rank = products(inputs @ whiten), whiten.shape[1]
    weights = torch.linalg.pinv(mean(features, features), hermitian=True) @ mean(features, targets)
    upper = weights.new_zeros(targets.shape[1], rank, rank)
    first, second = torch.triu_indices(rank, rank)
    upper[:, first, second] = weights.T
    matrices: Tensor = whiten @ (upper + upper.mT) @ whiten.T / 2
    return matrices.permute(1, 2, 0).contiguous()


def maximise(q: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Returns the gains `[action, size]` of the greedy action, and the value's `[size, size]`."""
    factor, failed = torch.linalg.cholesky_ex(-q[size:, size:])
    if failed:
        raise TrainingError(
            "FQI's Q-function has no maximum over the actions. FQI needs nearly linear dynamics, "
            "and a reward that falls quadratically with the action. Keep the env closer to its "
            "equilibrium, lower algo.gamma, or use algo=ppo or algo=sac."
        )
    gains = torch.cholesky_solve(q[size:, :size], factor)
    return gains, q[:size, :size] + q[:size, size:] @ gains


class FQI:
    Config = FQIConfig

    def __init__(self, config: FQIConfig, policy: Policy, envs: Envs, backend: Backend) -> None:
        self.config, self.policy, self.group = config, policy, backend.group
        self.steps_per_update = config.horizon * envs.count
        self.layer = _linear_layer(policy)
        self.rollout = Rollout.zeros(config.horizon, envs.count, envs.spaces, backend.device)
        self.collect = backend.collect(Collect(policy, envs, self.rollout))
        size = envs.spaces.observations.size + 1
        self.value = torch.zeros(size, size, dtype=torch.float64)  # P
        self.fit_error = 0.0

    def update(self, index: int, progress: float) -> None:
        self.collect(index * self.config.horizon)
        with torch.no_grad(), torch_threads(1):  # The rounding must not depend on the threads.
            self.fit(*self.transitions())

    def fit(self, states: Tensor, actions: Tensor, rewards: Tensor, next_states: Tensor) -> None:
        """The fit is linear in its target, so each term of the target is fitted only once."""
        config, size, inputs = self.config, states.shape[1], torch.cat([states, actions], 1)
        next_products = (next_states[:, :, None] * next_states[:, None]).flatten(1)
        fitted = fit_quadratics(inputs, torch.cat([rewards, next_products], 1), self._mean)
        reward_term, value_terms = fitted[..., 0], config.gamma * fitted[..., 1:]

        for _ in range(config.iterations):
            value = self.value.flatten()
            q = reward_term + value_terms @ value
            gains, self.value = maximise(q, size)

        targets = rewards[:, 0] + config.gamma * next_products @ value
        self.fit_error = float((((inputs @ q) * inputs).sum(1) - targets).std() / targets.std())
        self.layer.weight[: len(gains)] = gains[:, :-1].to(self.layer.weight)
        self.layer.bias[: len(gains)] = gains[:, -1].to(self.layer.bias)

    def transitions(self) -> tuple[Tensor, ...]:
        """Leaves out each episode's last step, since no quadratic can describe a termination."""
        rollout = self.rollout
        scaled = self.policy.scaling(rollout.observations.flatten(0, 1))
        states = nn.functional.pad(scaled, (0, 1), value=1).view(*rollout.values.shape, -1)
        bounded = torch.as_tensor(self.policy.spaces.actions.bounded, device=states.device)
        actions = torch.where(bounded, rollout.actions.clamp(-1, 1), rollout.actions)
        kept = ~(rollout.terminated | rollout.truncated).cpu()
        columns = states[:-1], actions, rollout.rewards[..., None], states[1:]
        return tuple(column.cpu()[kept].double() for column in columns)

    def _mean(self, left: Tensor, right: Tensor) -> Tensor:
        self.group.average(total := left.T @ right / self.steps_per_update)
        return total

    def diagnostics(self) -> dict[str, float]:
        return {"fit_error": self.fit_error}

    def state(self) -> dict[str, Tensor]:
        return {"value": self.value}


def _linear_layer(policy: Policy) -> nn.Linear:
    layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear)]
    shape = (policy.spaces.actions.parts + 1, policy.spaces.observations.size)
    if [layer.weight.shape for layer in layers] != [shape] or policy.scaling.running:
        raise InputError(
            "FQI needs a linear policy with a constant scaling. Use policy=mlp, "
            "policy.num_layers=0, policy.separate_critic=false and policy.scaling.kind=none."
        )
    return layers[0]
