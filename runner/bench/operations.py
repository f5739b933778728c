"""The arithmetic that PPO needs of a feed-forward network, counted from its layers' shapes."""

import torch
from torch import Tensor, nn

from runner.training.build_policy import build_policy
from runner.training.run_config import RunConfig


def multiply_adds(network: nn.Module, inputs: int) -> tuple[int, int]:
    """Of the linear and convolutional layers, for one sample: forward, and backward.

    Backward, a layer repeats its product for the weights' gradient, and again for its input's
    gradient unless that input is the observation.
    """
    forward = backward = 0

    def count(layer: nn.Linear | nn.Conv2d, given: tuple[Tensor], output: Tensor) -> None:
        nonlocal forward, backward
        product = output.numel() * layer.weight[0].numel()
        forward += product
        backward += product * (2 if given[0].requires_grad else 1)

    layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    hooks = [layer.register_forward_hook(count) for layer in layers]
    with torch.enable_grad():
        network(torch.zeros(1, inputs))
    for hook in hooks:
        hook.remove()
    return forward, backward


def operations_per_step(config: RunConfig) -> float:
    """Forward to act, then forward and backward in each epoch. A multiply-add is two operations."""
    spaces = config.env.spaces
    network = build_policy(config, spaces).network
    forward, backward = multiply_adds(network, spaces.observations.size)
    epochs: float = config.algo.config.epochs
    return 2 * (forward + epochs * (forward + backward))
