"""A plan is checked against its own memory, its minibatch and its rollout before it runs."""

import numpy as np
import pytest

from runner.extension import native
from tests.native.arguments import (
    acting_plan,
    actor,
    actor_arguments,
    collect,
    collect_arguments,
    flags,
    floats,
    integers,
    load,
    minibatch,
    minibatch_arguments,
    operation,
    plan,
    probe_envs,
    read,
    store,
)


@pytest.mark.parametrize(
    "make",
    [
        lambda: plan(slots=0),
        lambda: plan(slots=2**40),
        lambda: plan(kept=-16),
        lambda: plan(groups=0),
        lambda: plan(groups=5),
        lambda: plan(constants=floats(33)),
        lambda: plan(constants=floats(2, 2)),
        lambda: plan(sums=8),
        lambda: plan(sums=32),
        lambda: plan(operation("jump")),
        lambda: plan(operation("map", count=1, tables=[[0]], function="gamma")),
        lambda: plan(operation("map", count=1, tables=[[[0]]])),
        lambda: plan(operation("map", count=1, tables=[[0]] * 9)),
        lambda: plan(operation("map", count=1, tables=[[0]], function="add")),
        lambda: plan(operation("map", count=2, tables=[[0]])),
        lambda: plan(operation("map", count=1, tables=[[49]])),
        lambda: plan(operation("map", count=1, tables=[[-1]])),
        lambda: plan(operation("map", count=1, tables=[[32]], flags=1)),
        lambda: plan(operation("map", out=49, count=1, tables=[[0]])),
        lambda: plan(operation("total", count=1, depth=1, tables=[[0]], function="add")),
        lambda: plan(operation("require", number=1, tables=[[0]])),
        lambda: plan(operation("save", count=1)),
        lambda: plan(operation("scan", count=1, depth=65, tables=[[0], [0]])),
        lambda: plan(load(0, 5)),
        lambda: plan(store(0, 5)),
        lambda: plan(load(-1, 1)),
        lambda: plan(load(0, 1), load(0, 2)),
        lambda: plan(load(0, 1), store(0, 1)),
        lambda: plan(read(0, 1)),
        lambda: plan(before=[read(0, 33)]),
        lambda: plan(before=[load(0, 1)]),
        lambda: plan(start=[store(0, 1)]),
    ],
)
def test_a_plan_that_would_reach_outside_its_memory_is_refused(make):
    with pytest.raises(ValueError, match=r"must|not fit|too|is named|out of range"):
        make()


def test_a_plan_takes_only_its_own_dtypes():
    with pytest.raises(TypeError):
        native.Operation("map", "copy", 0, 1, 0, 0, 0, [integers(1)])
    with pytest.raises(TypeError):
        plan(constants=np.zeros(2))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_a_minibatch_reads_its_rows_and_stores_them_in_their_order(dtype):
    inputs = np.arange(27, dtype=dtype).reshape(9, 3)
    arguments = minibatch_arguments() | {"inputs": inputs, "weight": floats(1, 2) + 7}
    minibatch(**arguments).run_rows(np.array([8, 0, 8]))
    assert arguments["results"].tolist() == inputs[[8, 0, 8]].tolist() + [[0, 0, 0]] * 3
    assert arguments["gradient"].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"steps": 0}, "steps is out of range"),
        ({"all_rows": -1}, "all_rows is out of range"),
        ({"all_rows": 9}, "all_rows is out of range"),
        ({"inputs": floats(5, 3)}, "row 5 is not from 0 to 4"),
        ({"states": integers(3, 2)}, "must hold floats"),
        ({"plan": plan(load(5, 1))}, "a column is missing"),
        ({"plan": plan(start=[load(0, 2), load(1, 3)])}, "equally long"),
        ({"plan": plan(operation("scan", count=1, depth=2, tables=[[0], [0]]))}, "other steps"),
    ],
)
def test_a_minibatch_that_does_not_fit_its_plan_or_columns_is_refused(wrong, message):
    with pytest.raises(ValueError, match=message):
        minibatch(**minibatch_arguments() | wrong)()


@pytest.mark.parametrize("row", [-1, 9, 2**62])
def test_a_row_out_of_range_is_refused(row):
    with pytest.raises(ValueError, match="is not from 0 to 8"):
        minibatch(**minibatch_arguments() | {"results": None}).run_rows(np.array([0] * 299 + [row]))


@pytest.mark.parametrize("count", [0, 4, 9])
def test_rows_that_are_not_whole_sequences_or_overflow_the_results_are_refused(count):
    with pytest.raises(ValueError, match=r"whole sequences|not be empty"):
        minibatch(**minibatch_arguments()).run_rows(np.arange(count))


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: acting_plan(passes=2),
        lambda: acting_plan(sums=16),
        lambda: acting_plan(kept=16),
        lambda: acting_plan(start=[operation("noise", count=1)]),
        lambda: acting_plan(after=[read(8, 2)]),
        lambda: acting_plan(operation("scan", count=1, depth=2, tables=[[0], [0]])),
        lambda: plan(load(0, 4)),
        lambda: plan(store(0, 3)),
        lambda: plan(load(4, 1)),
        lambda: plan(store(7, 4)),
        lambda: plan(load(8, 2)),
    ],
)
def test_a_plan_that_does_not_fit_the_rollout_is_refused(wrong):
    for bind, arguments in ((actor, actor_arguments()), (collect, collect_arguments())):
        with pytest.raises(ValueError, match=r"each env by itself|does not fit the rollout"):
            bind(**arguments | {"plan": wrong()})


@pytest.mark.parametrize(
    "wrong",
    [{"masks": flags(2, 5, 0)}, {"actions": floats(2, 5, 1)}, {"observations": floats(3, 5, 4)}],
)
def test_a_rollout_that_does_not_fit_the_env_is_refused(wrong):
    arguments = collect_arguments() | {"plan": plan()} | wrong
    with pytest.raises(ValueError, match=next(iter(wrong))):
        collect(**arguments)


def test_an_actor_refuses_a_time_outside_its_rollout():
    kernel = actor(**actor_arguments())
    for wrong in (
        lambda: kernel.act(3, 0, 0, 0),
        lambda: kernel.act(-1, 0, 0, 0),
        lambda: kernel.finish_step(2, floats(5, 3)),
        lambda: kernel.finish_step(0, floats(4, 3)),
    ):
        with pytest.raises(ValueError, match="must"):
            wrong()


@pytest.mark.parametrize(("action", "clamped"), [(-1, 1), (2, 1), (1e30, 0), (np.nan, 0)])
def test_a_plans_action_out_of_range_reaches_the_env_within_range(action, clamped):
    def rewards(chosen):
        constant = operation("map", count=1, tables=[[0]], flags=1)
        choosing = plan(constant, store(4, 1), constants=np.float32([chosen]))
        unmasked = {"plan": choosing, "envs": probe_envs(), "masks": flags(2, 5, 0)}
        collect(**(arguments := collect_arguments() | unmasked)).run(0)
        return arguments["rewards"]

    assert np.array_equal(rewards(action), rewards(clamped))
