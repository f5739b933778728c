"""A separate network for each role, in an env whose agents have unequal spaces."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.policies.policy import Policy, hidden_matrices_of


class RoleNetworks(nn.Module):
    """Runs each role's network on that role's features, for rows as `Spaces.roles` describes them.

    In the outputs, the parts of the other roles are 0. They get no gradient, and their
    probability is the same under every version of the policy, so it cancels in PPO's ratio.
    """

    def __init__(self, networks: Sequence[nn.Module], spaces: Spaces) -> None:
        super().__init__()
        self.networks, self._roles = nn.ModuleList(networks), spaces.roles
        self._features = spaces.role_features
        self._state_sizes = [getattr(network, "state_size", 0) for network in networks]
        self.state_size = sum(self._state_sizes)

    def forward(
        self, observations: Tensor, state: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        log_stds, means, logits, values, next_states = (list[Tensor]() for _ in range(5))
        states = [] if state is None else [*torch.split(state, self._state_sizes, 1)]
        for index, (role, network) in enumerate(zip(self._roles, self.networks, strict=True)):
            recurrent = (states[index], starts) if states else ()
            outputs, value, *more = network(observations[..., self._features[index]], *recurrent)
            next_states += more[:1] if states else []
            has_role = (observations[..., index] > 0).float()  # its flag, which scaling may shift
            outputs, controls = outputs * has_role[..., None], role.spaces.actions.continuous_parts
            if controls:
                log_stds.append(outputs[..., :controls])
                means.append(outputs[..., controls : 2 * controls])
            if role.spaces.actions.choices:
                logits.append(outputs[..., 2 * controls :])
            values.append(value * has_role)
        results = torch.cat([*log_stds, *means, *logits], -1), sum(values[1:], values[0])
        return (*results, torch.cat(next_states, 1)) if states else results

    def hidden_matrices(self) -> list[Tensor]:
        pairs = zip(self.networks, self._roles, strict=True)
        return [m for net, role in pairs for m in hidden_matrices_of(net, role.spaces.actions)]


def policy_of_role(policy: Policy, index: int) -> Policy:
    """Returns one role's policy, with that role's own spaces. It shares the tensors of `policy`."""
    assert isinstance(policy.network, RoleNetworks)
    scaling, features = copy.deepcopy(policy.scaling), policy.spaces.role_features[index]
    for name, buffer in policy.scaling.named_buffers():
        setattr(scaling, name, buffer[features] if buffer.dim() else buffer)
    return Policy(scaling, policy.network.networks[index], policy.spaces.roles[index].spaces)
