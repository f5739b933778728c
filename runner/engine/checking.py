"""Compares the engine's results and gradients with torch's, on synthetic data."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from runner.engine.computation import GRAD_STATE, KINDS_OF_DATA, STATE, Computation
from runner.engine.executable import Executable
from runner.engine.random_ops import FIXED_DRAW
from runner.engine.recording import FixedNoise, Record, Tensors, restored
from runner.engine.refusal import UnsupportedError
from runner.extension import native

_ROWS, _SEQUENCES = 35, 5
_TOLERANCE = 1e-3
# Rounding can put a value on the other side of a ReLU or a clip, so a mismatch gets more tries.
_TRIES = 3


def check(
    computation: Computation, record: Record, executable: Executable, engine: native.Engine
) -> None:
    trial = _Trial(computation, record, executable, engine)
    for kind in KINDS_OF_DATA:
        for seed in range(_TRIES):
            if (agrees := trial.agrees(kind, seed)) is None:
                break
            if agrees:
                return
        else:
            raise UnsupportedError("the engine's results differ from torch's")
    raise UnsupportedError("it gives no finite results on synthetic data, so it cannot be checked")


class _Trial:
    def __init__(
        self,
        computation: Computation,
        record: Record,
        executable: Executable,
        engine: native.Engine,
    ) -> None:
        self._computation, self._executable, self._engine = computation, executable, engine
        self._written = [record.tensor(operand) for operand in record.written]
        self._draws = [node for node in executable.plan.graph.nodes if node.kind == "noise"]
        self._sequences = _SEQUENCES if computation.steps > 1 else _ROWS
        time_major = torch.arange(computation.steps * self._sequences).view(computation.steps, -1)
        self._rows = time_major.T.flatten()

    def agrees(self, kind: str, seed: int) -> bool | None:
        """Returns whether the engine agrees with torch, or None if the code rejects such data."""
        computation = self._computation
        inputs = computation.examples(len(self._rows), kind, seed)
        if computation.on_sequences:
            inputs[STATE] = inputs[STATE][: self._sequences]
            del inputs[GRAD_STATE]
        originals = [(tensor, tensor.clone()) for tensor in self._written]
        try:
            with restored(originals):
                results = self._in_torch(inputs)
                expected = [*results.values(), *(tensor.clone() for tensor in self._written)]
        except (ValueError, IndexError, RuntimeError, AssertionError):
            return None
        if any(tensor.isnan().any() for tensor in expected):
            return None
        with restored(originals):
            found = {name: torch.zeros_like(result) for name, result in results.items()}
            try:
                self._on_engine(inputs | found)
            except native.CheckError:
                return None
            return _close([*found.values(), *self._written], expected)

    def _in_torch(self, inputs: Tensors) -> Tensors:
        function = self._computation.on_sequences or self._computation.function
        noise = FixedNoise()  # type: ignore[no-untyped-call]
        with noise if self._draws else nullcontext():
            results = function({name: tensor.clone() for name, tensor in inputs.items()})
        if noise.drawn != sum(n.size * (len(self._rows) if n.on_rows else 1) for n in self._draws):
            location = self._draws[0].location
            raise UnsupportedError(f"it shares random numbers between time steps{location}")
        names = self._computation.results
        return {name: results[name].detach()[self._rows].contiguous() for name in names}

    def _on_engine(self, columns: Tensors) -> None:
        executable, steps = self._executable, self._computation.steps
        batch = native.Batch(self._engine, executable.native, executable.columns(columns), steps, 0)
        batch.reseed(0, FIXED_DRAW)
        executable.prepare(len(self._rows))
        batch.run_rows(self._rows.numpy())


def _close(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    pairs = [
        (a.double().nan_to_num(torch.nan, 1e40, -1e40), b.double().nan_to_num(0, 1e40, -1e40))
        for a, b in zip(found, expected, strict=True)
    ]
    # A gradient may be only rounding error, like that of a bias before a BatchNorm.
    largest = max((float(b.norm()) for _, b in pairs if b.ndim > 1), default=0)
    floor = 1e-6 + 1e-5 * min(largest, 1e6)
    return all(float((a - b).norm()) <= _TOLERANCE * float(b.norm()) + floor for a, b in pairs)
