"""Runs a function of rows on the engine, with no backend around it."""

import torch

from runner.engine.computation import Computation
from runner.engine.traced import Traced
from runner.extension import native

WIDEST = native.instruction_sets()[0]


class OnEngine:
    """`function` maps `[sample, ...]` to `[sample, ...]`, and may write to other tensors."""

    def __init__(self, function, rows, code=None, threads=2):
        self.rows, self.records, self._pool = rows, 0, native.Pool(threads)

        def named(batch):
            return {"results": function(batch["rows"])}

        def bind(executable):
            self.records, self.plan = self.records + 1, executable.plan
            return executable

        computation = Computation(named, {"rows": rows}, ["results"], code or [function], len(rows))
        self.traced = Traced(computation, native.Engine(WIDEST, self._pool), bind)

    def __call__(self, indices=None, seed=0, instruction_set=WIDEST, runs=1):
        """Returns the last run's results as `[sample, feature]`."""
        indices = torch.arange(len(self.rows)) if indices is None else indices
        executable = self.traced.kernel(len(indices))
        (store,) = (node for node in executable.plan.nodes if node.kind == "store")
        results = torch.zeros(len(indices), len(store.tables[0].values))
        columns = executable.columns({"rows": self.rows, "results": results})
        engine = native.Engine(instruction_set, self._pool)
        batch = native.Batch(engine, executable.native, columns, 1, 0)
        batch.reseed(seed)
        for _ in range(runs):
            batch.run_rows(indices.numpy())
        return results
