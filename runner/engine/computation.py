"""Describes a function for the engine to run, and makes synthetic inputs to record it on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from runner.engine.recording import Function, Tensors

# A recurrent computation's inputs and results of these names go from one time step to the next.
STATE, GRAD_STATE = "state", "grad_state"
# Some code accepts only a narrow range of inputs, so these kinds of data are tried in order.
KINDS_OF_DATA = ("wide", "narrow", "zero")


@dataclass(frozen=True)
class Computation:
    """A function from named `[row, ...]` tensors to named `[row, ...]` tensors.

    It returns anything else, such as gradients, by writing to tensors. With `steps` above 1,
    `function` computes one time step of several sequences, and returns the next `STATE` and the
    previous `GRAD_STATE`. `on_sequences` is then the reference for the check: it does the same work
    on `[time * sequence]` rows, from an initial `STATE`.
    """

    function: Function
    inputs: Tensors  # examples of their shapes and dtypes, each `[row, ...]`
    results: Sequence[str]
    code: Sequence[object]  # the user's functions and modules, which may read Python values
    rows: int  # in the largest batch
    highest_index: int = 0  # that an integer input may hold
    fractions: Collection[str] = ()  # inputs that are from 0 to 1
    steps: int = 1
    on_sequences: Function | None = None
    independent_rows: bool = False  # no row may depend on another, and nothing may be written
    owns_inputs: bool = True  # whether the function may change them in place

    @property
    def shape(self) -> tuple[object, ...]:
        """What decides the plan, apart from the records."""
        return tuple(self.results), self.steps, bool(self.on_sequences)

    def examples(self, rows: int, kind: str, seed: int = 0) -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(seed)
        return {name: self._example(name, rows, kind, generator) for name in self.inputs}

    def _example(self, name: str, rows: int, kind: str, generator: torch.Generator) -> Tensor:
        like, wide = self.inputs[name], kind == "wide"
        shape = (rows, *like.shape[1:])
        if kind == "zero":
            return torch.full(shape, like.dtype == torch.bool, dtype=like.dtype)
        if like.dtype == torch.bool:  # masks are mostly true, and done flags mostly false
            chance = 0.2 if like.ndim == 1 else 0.8 if wide else 1
            return torch.rand(shape, generator=generator) < chance
        if not like.is_floating_point():
            highest = (255 if wide else 1) if like.dtype == torch.uint8 else self.highest_index
            return torch.randint(highest + 1, shape, generator=generator, dtype=like.dtype)
        draw = torch.randn if wide and name not in self.fractions else torch.rand
        return draw(shape, generator=generator, dtype=like.dtype)
