"""A real plan with one corrupted field is refused or runs. ASan checks its memory accesses."""

import copy
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from runner.algos.ppo import ppo_loss
from runner.engine.executable import Executable
from runner.extension import native
from tests.backends.test_gradient import random_step
from tests.building import edit, make_backend

KINDS = "map reduce total product outer scatter scan noise require load store save restore"
KINDS = [*KINDS.split(), "gather", "read", "write"]
FUNCTIONS = ["copy", "tanh", "add", "maximum", "multiply", "where"]  # of 1, 2 and 3 operands
ENVS, TIMES, MUTATIONS = 21, 4, 500


def varied_loss(choice, values, *, actions, advantages, **rest):
    """A loss that needs the kinds of instruction that PPO's own loss does not."""
    indices = actions.expand(-1, 4)
    spread = torch.zeros_like(choice.outputs).scatter_add(1, indices, indices * values[:, None])
    noisy = values + spread.square().sum(1) * torch.rand_like(values)
    advantages = advantages - values.mean() - values.detach().amax()
    return ppo_loss(choice, noisy, actions=actions, advantages=advantages, **rest)


def real_plan(monkeypatch, kind):
    """Returns the plan of a gradient step, in its Python form, and its columns."""
    bound = []

    def keep(columns, executable, rows):
        bound[:] = executable.plan, columns(executable, rows)
        return bound[1]

    edit(monkeypatch, Executable, "columns", keep)
    step = random_step(5, 3, 6, 1, ENVS, TIMES, kind=kind, scaling="running")
    make_backend("fused").gradient(replace(step, loss=varied_loss) if kind == "mlp" else step)
    return bound


def lists_of(plan):
    sweeps = [sweep for each in plan.passes for sweep in each.sweeps]
    on_rows = [listed for sweep in sweeps for listed in (sweep.start, sweep.body)]
    return [plan.before, *on_rows, *(each.after for each in plan.passes)]


def instructions_by_kind(plan):
    found = {}
    for listed in lists_of(plan):
        for index, instruction in enumerate(listed):
            found.setdefault(instruction.kind, []).append((listed, index))
    return found


def corrupted_number(value, plan, draw):
    near = value + draw.choice([-16, -1, 1, 16])
    edge = draw.choice([plan.slots, plan.uniform, plan.kept]) - draw.choice([0, 1, 15, 16])
    return draw.choice([near, near, edge, 2 * value, 0, -1, 2**31 - 1, -(2**31)])


def corrupted_instruction(instruction, plan, draw):
    field = draw.choice([*instruction._fields, *["tables"] * 5])
    if field in ("kind", "function"):
        name = draw.choice(KINDS if field == "kind" else FUNCTIONS)
        return instruction._replace(**{field: name})
    if field != "tables":
        number = corrupted_number(getattr(instruction, field), plan, draw)
        return instruction._replace(**{field: number})
    tables = [table.tolist() for table in instruction.tables] or [[]]
    table = draw.choice(tables)
    if table and draw.random() < 0.8:
        entry = draw.randrange(len(table))
        table[entry] = corrupted_number(table[entry], plan, draw)
    else:
        table[:] = draw.choice([[], table[:-1], [*table, 0]])
    return instruction._replace(tables=[np.array(table, np.int32) for table in tables])


def mutated(original, draw):
    plan = copy.copy(original)
    immutable = {id(op): op for listed in lists_of(original) for op in listed}  # so not copied
    plan.before, plan.passes = copy.deepcopy((original.before, original.passes), immutable)
    if draw.random() < 0.15:
        sizes = [(plan, name) for name in ("slots", "kept", "uniform", "groups")]
        sizes += [(draw.choice(plan.passes), name) for name in ("first_sum", "sums", "maxima")]
        owner, name = draw.choice(sizes)
        setattr(owner, name, corrupted_number(getattr(owner, name), plan, draw))
    else:  # each kind is as likely as any other, however rare its instructions are
        listed, index = draw.choice(draw.choice([*instructions_by_kind(plan).values()]))
        listed[index] = corrupted_instruction(listed[index], plan, draw)
    return plan


def outcome(engine, plan, columns, steps):
    rows = np.arange(ENVS * TIMES).reshape(TIMES, ENVS).T.flatten()
    try:
        native.Batch(engine, plan.native(), columns, steps, 0).run_rows(rows)
    except native.CheckError:
        return "stopped by its own check"
    except ValueError:
        return "refused"
    return "ran"


@pytest.mark.parametrize(
    ("kind", "absent"),
    [("mlp", "scan"), ("mingru", "scatter noise save restore"), ("lstm", "scatter noise scan")],
)
def test_a_plan_with_one_field_corrupted_is_refused_or_runs(monkeypatch, kind, absent):
    plan, columns = real_plan(monkeypatch, kind)
    assert {*instructions_by_kind(plan)} >= {*KINDS} - {*absent.split()}
    engines = [native.Engine(name, native.Pool(2)) for name in native.instruction_sets()]
    draw, steps = random.Random(0), 1 if kind == "mlp" else TIMES
    assert outcome(engines[0], plan, columns, steps) == "ran"
    outcomes = Counter(
        outcome(draw.choice(engines), mutated(plan, draw), columns, steps) for _ in range(MUTATIONS)
    )
    assert min(outcomes["ran"], outcomes["refused"]) > MUTATIONS / 10
