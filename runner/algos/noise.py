"""Gaussian noise on the learner's device, and NoisyNet layers (Fortunato et al., 2018)."""

import torch
from torch import Tensor, nn

from runner.algos.target_network import copy_of
from runner.backends.backend import Backend
from runner.backends.steps import Apply
from runner.devices.philox import Purpose, advanced, new_key, uniforms
from runner.policies.distributions import normal_quantile
from runner.policies.policy import Policy


def normals(key: Tensor, places: Tensor) -> dict[str, Tensor]:
    """Draws `[place, 4]` standard normals, and advances the key."""
    return {"values": normal_quantile(uniforms(key, places)), "next_key": advanced(key)}


class Normals:
    """The step `draw` fills `values`, `[count]`, with new standard normals."""

    def __init__(self, count: int, seed: int, backend: Backend) -> None:
        self.key = new_key(seed, Purpose.NOISE, backend.group.ranks.index, backend.device)
        places = torch.arange(-(-count // 4), device=backend.device)
        blocks = torch.zeros(len(places), 4, device=backend.device)
        self.values = blocks.view(-1)[:count]
        inputs = {"key": self.key, "places": places}
        self.draw = Apply(normals, inputs, {"values": blocks, "next_key": self.key})


def _factorised(rows: Tensor, columns: Tensor) -> Tensor:
    return torch.outer(rows.sign() * rows.abs().sqrt(), columns.sign() * columns.abs().sqrt())


def perturb(means: Tensor, deviations: Tensor, rows: Tensor, columns: Tensor) -> dict[str, Tensor]:
    return {"weights": means + deviations * _factorised(rows, columns)}


def grad_deviations(grad_weights: Tensor, rows: Tensor, columns: Tensor) -> dict[str, Tensor]:
    """Returns the gradient of sigma from that of the noisy weights."""
    return {"gradient": grad_weights * _factorised(rows, columns)}


def _linears(policy: Policy) -> list[nn.Linear]:
    return [module for module in policy.modules() if type(module) is nn.Linear]


class Spread(nn.Module):
    """Holds a policy and a NoisyNet sigma for each weight of its linear layers.

    `size` is the paper's sigma_0. With 0, there are no sigmas.
    """

    def __init__(self, policy: Policy, size: float) -> None:
        super().__init__()
        layers = _linears(policy) if size else []
        self.policy, self.deviations = policy, nn.ModuleList()
        self.sides = [side for layer in layers for side in layer.weight.shape]
        for layer in layers:
            sigma = size / layer.in_features**0.5
            sigmas = {name: torch.full_like(p, sigma) for name, p in layer.named_parameters()}
            self.deviations.append(nn.ParameterDict(sigmas))


class Noisy:
    """Makes `policy`, a copy of the spread's policy whose weights are mu + sigma * noise.

    The original holds mu, so the saved policy has no noise. The two share their gradients.
    The spread's parameters must already be in their optimiser's flat buffer.
    """

    def __init__(self, spread: Spread, normals: Tensor) -> None:
        self.policy = copy_of(spread.policy)
        self.perturb: list[Apply] = []  # these steps compute the noisy weights
        self.back: list[Apply] = []  # these steps compute the gradients of the sigmas
        for noisy, mu in zip(self.policy.parameters(), spread.policy.parameters(), strict=True):
            noisy.data, noisy.grad = mu.data, mu.grad
        pieces, one = iter(torch.split(normals, spread.sides)), normals.new_ones(1)
        for layer, sigmas in zip(_linears(self.policy), spread.deviations, strict=True):
            rows, columns = next(pieces), next(pieces)
            for name, noisy in layer.named_parameters():
                noise = {"rows": rows, "columns": columns if noisy.dim() > 1 else one}
                self._add_steps(noisy, sigmas.get_parameter(name), noise)

    def _add_steps(self, noisy: Tensor, sigma: Tensor, noise: dict[str, Tensor]) -> None:
        assert noisy.grad is not None and sigma.grad is not None
        mu, noisy.data = noisy.data, noisy.data.clone()
        tensors = (mu, sigma.data, noisy.data, noisy.grad, sigma.grad)
        mu, sigma, weights, grad_weights, grad_sigma = (t.view(len(noisy), -1) for t in tensors)
        inputs = {"means": mu, "deviations": sigma, **noise}
        self.perturb.append(Apply(perturb, inputs, {"weights": weights}))
        inputs = {"grad_weights": grad_weights, **noise}
        self.back.append(Apply(grad_deviations, inputs, {"gradient": grad_sigma}))
