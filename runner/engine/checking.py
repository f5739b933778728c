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
    written = [record.tensor(operand) for operand in record.written]
    draws = [node for node in executable.plan.graph.nodes if node.kind == "noise"]
    steps = computation.steps
    sequences = _SEQUENCES if steps > 1 else _ROWS
    rows = torch.arange(steps * sequences).view(steps, -1).T.flatten()  # sequence by sequence

    def in_torch(inputs: Tensors) -> Tensors:
        function = computation.on_sequences or computation.function
        noise = FixedNoise()  # type: ignore[no-untyped-call]
        with noise if draws else nullcontext():
            results = function({name: tensor.clone() for name, tensor in inputs.items()})
        if noise.drawn != sum(node.size * (len(rows) if node.on_rows else 1) for node in draws):
            raise UnsupportedError(
                f"it shares random numbers between time steps{draws[0].location}"
            )
        return {name: results[name].detach()[rows].contiguous() for name in computation.results}

    def on_engine(columns: Tensors) -> None:
        batch = native.Batch(engine, executable.native, executable.columns(columns), steps, 0)
        batch.reseed(0, FIXED_DRAW)
        executable.prepare(len(rows))
        batch.run_rows(rows.numpy())

    def agrees(kind: str, seed: int) -> bool | None:
        """Returns whether the engine agrees with torch, or None if the code rejects such data."""
        inputs = computation.examples(len(rows), kind, seed)
        if computation.on_sequences:
            inputs[STATE] = inputs[STATE][:sequences]
            del inputs[GRAD_STATE]
        originals = [(tensor, tensor.clone()) for tensor in written]
        try:
            with restored(originals):
                results = in_torch(inputs)
                expected = [*results.values(), *(tensor.clone() for tensor in written)]
        except (ValueError, IndexError, RuntimeError, AssertionError):
            return None
        if any(tensor.isnan().any() for tensor in expected):
            return None
        with restored(originals):
            found = {name: torch.zeros_like(result) for name, result in results.items()}
            try:
                on_engine(inputs | found)
            except native.CheckError:
                return None
            return _close([*found.values(), *written], expected)

    for kind in KINDS_OF_DATA:
        for seed in range(_TRIES):
            if (agreed := agrees(kind, seed)) is None:
                break
            if agreed:
                return
        else:
            raise UnsupportedError("the engine's results differ from torch's")
    raise UnsupportedError("it gives no finite results on synthetic data, so it cannot be checked")


def _close(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    pairs = [
        (a.double().nan_to_num(torch.nan, 1e40, -1e40), b.double().nan_to_num(0, 1e40, -1e40))
        for a, b in zip(found, expected, strict=True)
    ]
    # A gradient may be only rounding error, like that of a bias before a BatchNorm.
    largest = max((float(b.norm()) for _, b in pairs if b.ndim > 1), default=0)
    floor = 1e-6 + 1e-5 * min(largest, 1e6)
    return all(float((a - b).norm()) <= _TOLERANCE * float(b.norm()) + floor for a, b in pairs)
