"""Target networks and their update."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from runner.backends.steps import Apply
from runner.devices.transfer import DetachOnCopy
from runner.optim.flat import Flat
from runner.optim.optimiser import Optimiser

Module = TypeVar("Module", bound=nn.Module)


def copy_of(module: Module) -> Module:
    """Returns a copy with its own parameters. It shares buffers, such as the input scaling."""
    with DetachOnCopy():
        return copy.deepcopy(module, {id(buffer): buffer for buffer in module.buffers()})


def blend(
    source: Tensor, target: Tensor, clock: Tensor, *, share: float, interval: int
) -> dict[str, Tensor]:
    """Polyak averaging: on every `interval`th gradient step, target += share (source - target)."""
    return {"blended": torch.lerp(target, source, share * (clock % interval == 0).float())}


def lag(target: nn.Module, optimiser: Optimiser, share: float, interval: int) -> Apply:
    """Returns the step that moves `target` toward the network that `optimiser` trains."""
    weights = Flat(target.eval()).parameters
    inputs = {"source": optimiser.flat.parameters, "target": weights, "clock": optimiser.steps}
    return Apply(blend, inputs, {"blended": weights}, {"share": share, "interval": interval})
