"""Noisy layers (Fortunato et al., 2018), for every linear layer of any network.

The policy's own weights are the means. A copy of the policy gets means + deviations * noise, and
that copy acts and computes the loss. The saved policy is therefore a plain one, without noise.
"""

import torch
from torch import Tensor, nn

from runner.algos.copies import copy_of
from runner.backends.steps import Apply
from runner.policies.policy import Policy


def _factorised(rows: Tensor, columns: Tensor) -> Tensor:
    return torch.outer(rows.sign() * rows.abs().sqrt(), columns.sign() * columns.abs().sqrt())


def perturb(means: Tensor, deviations: Tensor, rows: Tensor, columns: Tensor) -> dict[str, Tensor]:
    """Returns noisy `[row, column]` weights, from a standard normal for each row and column."""
    return {"weights": means + deviations * _factorised(rows, columns)}


def by_deviations(by_weights: Tensor, rows: Tensor, columns: Tensor) -> dict[str, Tensor]:
    """Returns the deviations' gradient from the noisy weights' gradient, both `[row, column]`."""
    return {"gradient": by_weights * _factorised(rows, columns)}


def _linears(policy: Policy) -> list[nn.Linear]:
    return [module for module in policy.modules() if type(module) is nn.Linear]


class Spread(nn.Module):
    """A policy, and a deviation for each weight of its linear layers; with `size` 0, for none."""

    def __init__(self, policy: Policy, size: float) -> None:
        super().__init__()
        layers = _linears(policy) if size else []
        self.policy, self.deviations = policy, nn.ModuleList()
        self.sides = [side for layer in layers for side in layer.weight.shape]
        for layer in layers:
            start = size / layer.in_features**0.5
            sizes = {name: torch.full_like(p, start) for name, p in layer.named_parameters()}
            self.deviations.append(nn.ParameterDict(sizes))


class Noisy:
    """Makes `policy`, the noisy copy, whose gradients are those of the means.

    The spread's parameters must already be in their flat buffer.
    """

    def __init__(self, spread: Spread, normals: Tensor) -> None:
        self.policy = copy_of(spread.policy)
        self.perturb: list[Apply] = []
        self.back: list[Apply] = []  # from the means' gradients to the deviations'
        for own, mean in zip(self.policy.parameters(), spread.policy.parameters(), strict=True):
            own.data, own.grad = mean.data, mean.grad
        pieces, one = iter(torch.split(normals, spread.sides)), normals.new_ones(1)
        for layer, sizes in zip(_linears(self.policy), spread.deviations, strict=True):
            rows, columns = next(pieces), next(pieces)
            for name, own in layer.named_parameters():
                noise = {"rows": rows, "columns": columns if own.dim() > 1 else one}
                self._add(own, sizes.get_parameter(name), noise)

    def _add(self, own: Tensor, size: Tensor, noise: dict[str, Tensor]) -> None:
        assert own.grad is not None and size.grad is not None
        means, own.data = own.data, own.data.clone()
        means, deviations, weights, by_weights, gradient = (
            tensor.view(len(own), -1)
            for tensor in (means, size.data, own.data, own.grad, size.grad)
        )
        inputs = {"means": means, "deviations": deviations, **noise}
        self.perturb.append(Apply(perturb, inputs, {"weights": weights}))
        inputs = {"by_weights": by_weights, **noise}
        self.back.append(Apply(by_deviations, inputs, {"gradient": gradient}))
