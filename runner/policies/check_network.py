"""Checks a user's network against the policy interface, and measures it, before a run."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from runner.envs.batch import Spaces
from runner.envs.observations import SpaceError
from runner.policies.size import Size

_TIMES, _ENVS = 3, 5


def _shapes(returned: object) -> object:
    if isinstance(returned, tuple | list):
        return tuple(map(_shapes, returned))
    return [*returned.shape] if isinstance(returned, Tensor) else type(returned).__name__


@torch.no_grad()
def check_network(network: nn.Module, spaces: Spaces) -> Size:
    """Returns the network's size.

    The arithmetic is that of its linear and convolutional layers in a forward pass, or one use of
    each matrix per sample if that is more.
    """
    name, state = type(network).__name__, getattr(network, "state_size", 0)
    parameters = list(network.parameters())
    if {p.dtype for p in parameters} != {torch.float32}:
        raise SpaceError(f"{name} must have parameters, all of them float32")
    batch = [_TIMES, _ENVS] if state else [_ENVS]
    inputs = [torch.zeros(*batch, spaces.observations.size)]
    wanted = [[*batch, spaces.actions.outputs], batch]
    if state:
        inputs += [torch.zeros(_ENVS, state), torch.zeros(batch, dtype=torch.bool)]
        wanted += [[_ENVS, state]]
    output_sizes, layer_products = [], []

    def count(module: nn.Module, _: Any, output: object) -> None:
        output_sizes.append(output.numel() if isinstance(output, Tensor) else 0)
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            layer_products.append(output_sizes[-1] * module.weight[0].numel())

    for module in network.modules():
        if not isinstance(module, torch.jit.ScriptModule):  # A scripted module takes no hooks.
            module.register_forward_hook(count)
    given = f"For inputs of shapes {_shapes(inputs)}".replace(",)", ")")
    try:
        results = network.eval()(*inputs)
    except (RuntimeError, TypeError, NotImplementedError) as error:
        raise SpaceError(f"{name}.forward fails. {given}, it raises: {error}") from None
    if isinstance(results, tuple | list) and results and isinstance(results[-1], Mapping):
        *results, extras = results
        for key, extra in extras.items():
            if not isinstance(extra, Tensor) or [*extra.shape[: len(batch)]] != batch:
                raise SpaceError(
                    f"{name}.forward does not fit. {given}, the shape of its extra output "
                    f"{key!r} must start with {batch}, but it is {_shapes(extra)}"
                )
    if (returned := _shapes(results)) != tuple(wanted):
        raise SpaceError(
            f"{name}.forward does not fit. {given}, it must return outputs, values"
            f"{' and a state' if state else ''} of shapes {tuple(wanted)}, not {returned}. "
            "Values need no last axis of 1, and extra outputs go last, in one dict"
        )
    samples = inputs[0][..., 0].numel()
    matrices = sum(p.numel() for p in parameters if p.dim() > 1)
    products = max(matrices, sum(layer_products) // samples)
    activations = sum(output_sizes) // samples + spaces.observations.size
    return Size(sum(p.numel() for p in parameters), activations, products, 2 * products, state)
