"""Small valid arguments for the C++ kernels, for tests that then corrupt one of them."""

import numpy as np

from runner.extension import native


def floats(*shape):
    return np.zeros(shape, np.float32)


def flags(*shape):
    return np.zeros(shape, np.bool_)


def integers(*shape):
    return np.zeros(shape, np.int64)


def zeros(names, *shape, dtype=np.float32):
    return {name: np.zeros(shape, dtype) for name in names.split()}


def engine():
    return native.Engine(native.instruction_sets()[0], native.Pool(2))


def operation(kind, out=0, count=0, depth=0, number=0, tables=(), function="copy", flags=0):
    tables = [np.array(table, np.int32) for table in tables]
    return native.Operation(kind, function, out, count, depth, number, flags, tables)


def load(column, width):
    return operation("load", count=width, number=column)


def store(column, width):
    return operation("store", number=column, tables=[range(0, 16 * width, 16)])


def read(column, width):
    return operation("read", count=1, depth=width, number=column, tables=[[0, 1]])


def plan(*body, start=(), before=(), after=(), sums=0, passes=1, **sizes):
    """Returns a plan with 4 slots and 2 lines of uniform memory."""
    each = native.Pass([native.Sweep(start, body, False)], 16, sums, 0, after)
    sizes = {"slots": 64, "kept": 0, "uniform": 32, "groups": 4, "constants": floats(2)} | sizes
    return native.Plan(**sizes, before=before, passes=[each] * passes, checks=["a check"])


def acting_plan(*more, **rest):
    """Each result is a copy of the first observations. Column 8 is a weight."""
    inputs = [load(column, width) for column, width in reversed([*enumerate((3, 3, 2, 1))])]
    results = [store(column, width) for column, width in enumerate((1, 1, 1, 3), 4)]
    return plan(*inputs, *results, *more, before=[read(8, 2)], **rest)


def probe_envs(**parameters):
    return native.EnvBatch(native.EnvKind("probe", parameters), 5, 0, 0, native.Pool(2))


def actor_arguments():
    return {
        "engine": engine(),
        "plan": acting_plan(),
        "weight": floats(1, 2),
        "observations": floats(3, 5, 3),
        "masks": flags(2, 5, 2),
        "actions": integers(2, 5, 1),
        "values": floats(3, 5),
        "states": floats(2, 5, 3),
        **zeros("log_probs rewards final_values", 2, 5),
        **zeros("terminated truncated starts", 2, 5, dtype=bool),
    }


def actor(engine, plan, weight, **rollout):
    return native.Actor(engine, plan, [None] * 8 + [weight], native.Rollout(**rollout))


def collect_arguments():
    return actor_arguments() | {"envs": probe_envs(banned=1)}


def collect(engine, plan, weight, envs, next_observations=None, needed=None, **rollout):
    columns, rollout = [None] * 8 + [weight], native.Rollout(**rollout)
    return native.Collect(engine, plan, columns, envs, rollout, next_observations, needed)


def minibatch_arguments():
    write = operation("write", count=1, depth=2, number=4, tables=[[0, 1]])
    copying = plan(load(1, 3), store(2, 3), start=[load(0, 2)], before=[read(3, 2)], after=[write])
    rows = {"states": floats(3, 2), "inputs": floats(9, 3), "results": floats(6, 3)}
    whole = {"weight": floats(1, 2), "gradient": floats(1, 2)}
    return {"engine": engine(), "plan": copying, **rows, **whole}


def minibatch(engine, plan, steps=3, all_rows=6, **columns):
    """Returns a kernel that copies `inputs` to `results`, and `weight` to `gradient`."""
    return native.Batch(engine, plan, [*columns.values()], steps, all_rows)
