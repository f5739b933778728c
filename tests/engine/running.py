"""Runs a function of rows on the engine, with no backend around it."""

import torch

from runner.engine.computation import Computation
from runner.engine.traced import Traced
from runner.extension import native


class OnEngine:
    """`function` maps `[sample, ...]` to `[sample, ...]`, and may write to other tensors."""

    def __init__(self, function, rows, code=None, instruction_set=None, threads=2):
        engine = native.Engine(
            instruction_set or native.instruction_sets()[0], native.Pool(threads)
        )
        self.rows, self.results, self.records = rows, None, 0

        def named(batch):
            result = function(batch["rows"])
            if self.results is None:
                self.results = result.shape[1:]
            return {"results": result}

        def bind(executable):
            self.records, self.plan = self.records + 1, executable.plan
            results = torch.zeros(len(rows), *self.results)
            columns = executable.columns({"rows": rows, "results": results})
            return native.Batch(engine, executable.native, columns, 1, 0), results

        computation = Computation(named, {"rows": rows}, ["results"], code or [function], len(rows))
        self.traced = Traced(computation, engine, bind)

    def __call__(self, indices=None, seed=0):
        indices = torch.arange(len(self.rows)) if indices is None else indices
        batch, results = self.traced.kernel(len(indices))
        batch.reseed(seed)
        batch.run_rows(indices.numpy())
        return results[: len(indices)].clone()
