"""Nothing that Python passes can make the C++ read or write out of bounds."""

import ast
import gc
import shutil
from pathlib import Path

import numpy as np
import pytest

from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.extension import native, source_digest
from tests.building import make_backend, make_envs, random_policy

SOURCES = Path(__file__).parents[2] / "native"


def floats(*shape):
    return np.zeros(shape, np.float32)


def flags(*shape):
    return np.zeros(shape, np.bool_)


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
    """Of 4 slots, and 2 lines of uniform memory."""
    each = native.Pass([native.Sweep(start, body, False)], 16, sums, 0, after)
    sizes = {"slots": 64, "kept": 0, "uniform": 32, "groups": 4, "constants": floats(2)} | sizes
    return native.Plan(**sizes, before=before, passes=[each] * passes, checks=["a check"])


def acting_plan(*more, **rest):
    """Each result is a copy of the first observations. Column 8 is a weight."""
    inputs = [load(column, width) for column, width in reversed([*enumerate((3, 3, 2, 1))])]
    results = [store(column, width) for column, width in enumerate((1, 1, 1, 3), 4)]
    return plan(*inputs, *results, *more, before=[read(8, 2)], **rest)


def batch(**parameters):
    return native.EnvBatch(native.EnvKind("probe", parameters), 5, 0, 0, native.Pool(2))


def step_arguments():
    return {
        "actions": np.zeros((5, 1), np.int64),
        "observations": floats(5, 3),
        "rewards": floats(5),
        "terminated": flags(5),
        "truncated": flags(5),
        "final_observations": floats(5, 3),
    }


def rollout_arguments():
    return {
        "rewards": floats(2, 5),
        "values": floats(3, 5),
        "final_values": floats(2, 5),
        "terminated": flags(2, 5),
        "truncated": flags(2, 5),
    }


def collect_arguments():
    return rollout_arguments() | {
        "engine": engine(),
        "plan": acting_plan(),
        "weight": floats(1, 2),
        "envs": batch(banned=1),
        "observations": floats(3, 5, 3),
        "masks": flags(2, 5, 2),
        "actions": np.zeros((2, 5, 1), np.int64),
        "log_probs": floats(2, 5),
        "starts": flags(2, 5),
        "states": floats(2, 5, 3),
    }


def collect(engine, plan, weight, envs, sequels=None, needed=None, **rollout):
    columns, rollout = [None] * 8 + [weight], native.Rollout(**rollout)
    return native.Collect(engine, plan, columns, envs, rollout, sequels, needed)


def actor_arguments():
    return {name: value for name, value in collect_arguments().items() if name != "envs"}


def actor(engine, plan, weight, **rollout):
    return native.Actor(engine, plan, [None] * 8 + [weight], native.Rollout(**rollout))


def minibatch_arguments():
    write = operation("write", count=1, depth=2, number=4, tables=[[0, 1]])
    copying = plan(load(1, 3), store(2, 3), start=[load(0, 2)], before=[read(3, 2)], after=[write])
    rows = {"states": floats(3, 2), "inputs": floats(9, 3), "results": floats(6, 3)}
    whole = {"weight": floats(1, 2), "gradient": floats(1, 2)}
    return {"engine": engine(), "plan": copying, **rows, **whole}


def minibatch(engine, plan, steps=3, all_rows=6, **columns):
    """It copies `inputs` to `results`, and `weight` to `gradient`."""
    return native.Batch(engine, plan, [*columns.values()], steps, all_rows)


def optimiser_arguments():
    settings = ("beta1", "beta2", "epsilon", "max_gradient_norm", "muon_momentum", "muon_rate")
    return {
        "engine": engine(),
        **{name: floats(12) for name in ("parameters", "gradients", "first", "second")},
        "steps": np.zeros((), np.int64),
        "fault": np.full((), -1),
        "learning_rate": floats(),
        "matrices": [(2, 3, 2)],
        **dict.fromkeys(settings, 0.5),
        "totals": floats(1),
    }


def gae_arguments():
    return rollout_arguments() | {
        "engine": engine(),
        **dict.fromkeys(("gamma", "gae_lambda", "reward_clip", "rho_clip", "c_clip"), 1.0),
        "ratios": floats(2, 5),
        "reward_scale": floats(),
        "mean": floats(),
        "variance": floats(),
        "advantages": floats(2, 5),
        "returns": floats(2, 5),
        "explained_variance": floats(),
    }


def moments_arguments():
    return {"engine": engine(), "rows": floats(7, 3), "mean": floats(3), "variance": floats(3)}


def standardise_arguments():
    scalars = {"mean": floats(), "variance": floats()}
    return {"engine": engine(), "values": floats(7), **scalars, "standardised": floats(7)}


def discounted_arguments():
    steps = {"rewards": floats(2, 5), "terminated": flags(2, 5), "truncated": flags(2, 5)}
    results = {"after": floats(5), "mean": floats(), "variance": floats()}
    return {
        "engine": engine(),
        **steps,
        "before": floats(5),
        "gamma": 1,
        "reward_clip": 1,
    } | results


def prioritise_arguments():
    given = {"advantages": floats(2, 5), "uniforms": floats(3), "beta": floats(), "alpha": 1}
    return {
        "engine": engine(),
        **given,
        "rows": np.zeros((3, 2), np.int64),
        "weights": floats(2, 5),
    }


def integers(*shape):
    return np.zeros(shape, np.int64)


def storage_arguments():
    rows = {name: floats(6, 4) for name in ("observations", "next_observations")}
    rows |= {"actions": integers(6, 1), "next_masks": flags(6, 2), "rewards": floats(6)}
    rows |= {
        "terminated": flags(6),
        "ended": flags(6),
        "episodes": integers(6),
        "playing": integers(2),
    }
    rest = {"largest": floats(), "beta": floats(), "inserted": integers(), "rejected": integers()}
    return rows | rest | {"tree": floats(32), "key": integers(3)}


def replay(goal=(2, 0, 2), **storage):
    settings = native.ReplaySettings(1, 0, 1, 3, native.Goal(*goal, 0, 0, 0, True), False, 1)
    return native.Replay(native.Pool(2), native.ReplayStorage(**storage), settings)


def insert_arguments():
    seen = {name: floats(4, 4) for name in ("observations", "next_observations")}
    ends = {name: flags(4) for name in ("terminated", "truncated")}
    return (
        seen
        | ends
        | {
            "actions": integers(4, 1),
            "rewards": floats(4),
            "next_masks": flags(4, 2),
            "idle": flags(4),
        }
    )


def sampling_arguments():
    seen = {name: floats(3, 4) for name in ("observations", "next_observations")}
    numbers = {name: floats(3) for name in ("weights", "returns", "discounts")}
    return (
        seen
        | numbers
        | {"indices": integers(3), "actions": integers(3, 1), "next_masks": flags(3, 2)}
    )


def sampling(indices, weights, storage=None, **batch):
    replay(**storage or storage_arguments()).sampling(
        indices, weights, native.ReplayBatch(**batch)
    )()


def noise_arguments(*matrices):
    return {"engine": engine(), "rows": floats(2), "columns": floats(3)} | {
        name: floats(2, 3) for name in matrices
    }


def blend_arguments():
    weights = {name: floats(5) for name in ("source", "target", "blended")}
    return weights | {"engine": engine(), "clock": integers(), "share": 0.5, "interval": 2}


def normals_arguments():
    keys = {"key": integers(3), "next_key": integers(3)}
    return keys | {"engine": engine(), "places": integers(5), "values": floats(5, 4)}


def sequels(next_observations, next_masks):
    collect(**collect_arguments(), sequels=native.Sequels(next_observations, next_masks)).run(0)


def at_once(bind):
    return lambda **arguments: bind(**arguments)()


CALLS = {
    "storage": (
        lambda **storage: sampling(**sampling_arguments(), storage=storage),
        storage_arguments,
    ),
    "insert": (lambda **new: replay(**storage_arguments()).insert(**new), insert_arguments),
    "sampling": (sampling, sampling_arguments),
    "prioritising": (
        at_once(lambda **given: replay(**storage_arguments()).prioritising(**given, errors=True)),
        lambda: {"indices": integers(3), "values": floats(3)},
    ),
    "sequels": (
        sequels,
        lambda: {"next_observations": floats(2, 5, 3), "next_masks": flags(2, 5, 2)},
    ),
    "perturb": (at_once(native.perturb), lambda: noise_arguments("means", "deviations", "weights")),
    "by_deviations": (
        at_once(native.by_deviations),
        lambda: noise_arguments("by_weights", "gradient"),
    ),
    "blend": (at_once(native.blend), blend_arguments),
    "normals": (at_once(native.normals), normals_arguments),
    "discounted_moments": (at_once(native.discounted_moments), discounted_arguments),
    "prioritise": (at_once(native.prioritise), prioritise_arguments),
    "mask": (lambda legal: batch(banned=1).mask(legal), lambda: {"legal": flags(5, 2)}),
    "standardise": (at_once(native.standardise), standardise_arguments),
    "step": (lambda **arguments: batch().step(**arguments), step_arguments),
    "collect": (collect, collect_arguments),
    "needed": (
        lambda needed: collect(**collect_arguments(), needed=needed),
        lambda: {"needed": flags(5)},
    ),
    "actor": (actor, actor_arguments),
    "minibatch": (at_once(minibatch), minibatch_arguments),
    "rows": (
        lambda rows: minibatch(**minibatch_arguments()).run_rows(rows),
        lambda: {"rows": integers(6)},
    ),
    "optimiser": (native.Optimiser, optimiser_arguments),
    "gae": (at_once(native.gae), gae_arguments),
    "moments": (at_once(native.moments), moments_arguments),
}


def spoiled(value):
    if isinstance(value, np.ndarray):
        yield value.astype(np.float64)
        yield np.zeros((*value.shape, 1), value.dtype)
        for axis in range(value.ndim):
            yield np.concatenate([value, value], axis)
        if value.size > 1:
            yield np.stack([value, value], -1)[..., 0]  # the right shape, with gaps
    if type(value).__module__ == native.__name__ or isinstance(value, np.ndarray):
        yield None


# Any number of rows will do for these, and these may be left out.
ANY_LENGTH = {"moments": ["rows"], "minibatch": ["states", "inputs", "results"]}
OPTIONAL = {"insert": ["idle"], "needed": ["needed"], "minibatch": ["states", "inputs", "results"]}


@pytest.mark.parametrize("name", CALLS)
def test_each_argument_is_refused_in_a_wrong_form(name):
    call, make = CALLS[name]
    call(**make())
    for key, value in make().items():
        for wrong in spoiled(value):
            if key in ANY_LENGTH.get(name, ()) and np.shape(wrong)[:1] == (2 * len(value),):
                continue
            if key in OPTIONAL.get(name, ()) and wrong is None:
                continue
            with pytest.raises((TypeError, ValueError)):
                call(**make() | {key: wrong})


@pytest.mark.parametrize("garbage", [-(2**63), -1, 3, 2**63 - 1])
@pytest.mark.parametrize("nodes", [np.nan, -1, 1, np.inf])
def test_a_replay_state_of_garbage_reaches_no_memory_outside(garbage, nodes):
    storage, batch = storage_arguments(), sampling_arguments()
    for name in ("episodes", "playing", "inserted", "rejected", "key"):
        storage[name][...] = garbage
    storage["tree"][...] = nodes
    sampling(**batch, storage=storage)
    replay(**storage).insert(**insert_arguments())
    assert {*batch["indices"]} <= {*range(6)}


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: replay((2, 0, 3), **storage_arguments()),
        lambda: replay((2, -1, 2), **storage_arguments()),
        lambda: native.Program([None]),
        lambda: native.blend(**blend_arguments() | {"interval": 0})(),
    ],
)
def test_what_would_reach_outside_a_buffer_is_refused(wrong):
    with pytest.raises(ValueError, match=r"must|takes|take only|only|another|missing"):
        wrong()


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


def test_expectations_find_each_entry_that_has_changed():
    missing, settings, items = object(), {"rate": 0.5, "array": floats(1)}, [1, 2]
    entries = [
        (settings, "rate", 0.5),
        (settings, "array", settings["array"]),
        (settings, "new", missing),
        (None, items, 2),
        (items.__getitem__, 1, 2),
    ]
    expectations = native.Expectations(entries, missing)
    settings["rate"] = float("0.5")  # equal, though another object
    assert expectations.first_changed(0) == -1
    settings.update(rate=0.25, array=floats(1), new=None)
    items.pop()
    assert [*map(expectations.first_changed, [*range(6), 2**62])] == [0, 1, 2, 3, 4, -1, -1]


def test_an_equal_value_of_another_type_is_a_change():
    assert native.Expectations([({"flag": True}, "flag", 1)], None).first_changed(0) == 0


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: native.Expectations([({}, "key")], None),
        lambda: native.Expectations([None], None),
        lambda: native.Expectations([(None, [], "no length")], None),
        lambda: native.Expectations([(None, 5, 1)], None).first_changed(0),
        lambda: native.Expectations([], None).first_changed(-1),
    ],
)
def test_malformed_expectations_are_refused(wrong):
    with pytest.raises((TypeError, RuntimeError)):
        wrong()


def test_a_read_only_array_is_refused_as_an_output():
    observations = floats(5, 3)
    observations.flags.writeable = False
    with pytest.raises(TypeError):
        batch().observe(observations)


@pytest.mark.parametrize("action", [-1, 2, 2**32])
def test_an_action_out_of_range_reaches_no_env(action):
    envs, arguments = batch(), step_arguments()
    arguments["actions"][4] = action
    with pytest.raises(ValueError, match="for env 4 is not from 0 to 1"):
        envs.step(**arguments)
    assert envs.take_totals()["episodes"] == 0


@pytest.mark.parametrize("row", [-1, 9, 2**62])
def test_a_row_out_of_range_is_refused(row):
    with pytest.raises(ValueError, match="is not from 0 to 8"):
        minibatch(**minibatch_arguments() | {"results": None}).run_rows(np.array([0] * 299 + [row]))


def test_an_actor_refuses_a_time_outside_its_rollout():
    kernel = actor(**actor_arguments())
    for wrong in (
        lambda: kernel.act(3, 0, 0, 0),
        lambda: kernel.act(-1, 0, 0, 0),
        lambda: kernel.settle(2, floats(5, 3)),
        lambda: kernel.settle(0, floats(4, 3)),
    ):
        with pytest.raises(ValueError, match="must"):
            wrong()


def test_a_library_that_holds_no_env_is_refused():
    for library in ("nowhere", native.__file__):
        with pytest.raises(ValueError, match=r"cannot load|holds no env"):
            native.EnvKind("mine", {}, library)


@pytest.mark.parametrize("count", [0, 4, 9])
def test_rows_that_are_not_whole_sequences_or_overflow_the_results_are_refused(count):
    with pytest.raises(ValueError, match=r"whole sequences|not be empty"):
        minibatch(**minibatch_arguments()).run_rows(np.arange(count))


@pytest.mark.parametrize(
    "matrices", [[(-1, 2, 2)], [(10, 2, 2)], [(0, 2, 2), (3, 2, 2)], [(0, 2**62, 4)], [(0, 0, 2)]]
)
def test_a_matrix_outside_the_parameters_is_refused(matrices):
    with pytest.raises(ValueError, match="inside the parameters"):
        native.Optimiser(**optimiser_arguments() | {"matrices": matrices})


@pytest.mark.parametrize(
    "wrong",
    [{"masks": flags(2, 5, 0)}, {"actions": floats(2, 5, 1)}, {"observations": floats(3, 5, 4)}],
)
def test_a_rollout_that_does_not_fit_the_env_is_refused(wrong):
    arguments = collect_arguments() | {"plan": plan()} | wrong
    with pytest.raises(ValueError, match=next(iter(wrong))):
        collect(**arguments)


@pytest.mark.parametrize("action", [-1, 2, 1e30, np.nan])
def test_a_plans_action_out_of_range_reaches_the_env_within_range(action):
    constant = operation("map", count=1, tables=[[0]], flags=1)
    choosing = plan(constant, store(4, 1), constants=floats(1) + np.float32(action))
    rewards = []
    for chosen in (
        choosing,
        plan(constant, store(4, 1), constants=floats(1) + (action in (-1, 2))),
    ):
        arguments = collect_arguments() | {"plan": chosen, "envs": batch(), "masks": flags(2, 5, 0)}
        collect(**arguments).run(0)
        rewards.append(arguments["rewards"])
    assert np.array_equal(*rewards)


@pytest.mark.parametrize("parameters", [{"actions": 0}, {"actions": np.nan}, {"colour": 1}])
def test_a_bad_env_parameter_is_refused(parameters):
    with pytest.raises(ValueError, match="probe"):
        native.EnvKind("probe", parameters)


def test_a_kernel_keeps_what_it_was_built_on_alive():
    arguments = collect_arguments()
    kernel, terminated = collect(**arguments), arguments["terminated"]
    del arguments
    gc.collect()
    kernel.run(0)
    assert terminated.all()


def test_nan_weights_still_give_legal_actions():
    envs = make_envs("probe", 5, banned=1)
    policy = random_policy(envs.spaces.observations, envs.spaces.actions, 3, 0)
    rollout = Rollout.zeros(2, envs.count, envs.spaces)
    play = make_backend("fused").collect(Collect(policy, envs, rollout))
    for parameter in policy.parameters():
        parameter.data.fill_(np.nan)
    play(0)
    assert rollout.masks.gather(2, rollout.actions).all()
    assert rollout.log_probs.isnan().all()


def test_the_kernels_leave_the_callers_floating_point_mode_alone():
    native.moments(**moments_arguments())()
    assert np.float32(1e-38) / np.float32(100) > 0


def test_the_stub_names_what_the_module_has():
    stub = ast.parse((SOURCES / "_runner_native.pyi").read_text())

    def declared(node):
        names = [
            n.target.id if isinstance(n, ast.AnnAssign) else getattr(n, "name", "_")
            for n in node.body
        ]
        return {name for name in names if not name.startswith("_")}

    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")} - {"name", "value"}

    assert declared(stub) == public(native)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) - {"name", "value"} == public(getattr(native, node.name)), (
                node.name
            )


def test_an_edit_to_the_cpp_changes_the_digest(tmp_path):
    copy = shutil.copytree(SOURCES, tmp_path / "native")
    assert source_digest(copy) == native.source_digest
    with (copy / "envs" / "breakout.hpp").open("a") as header:
        header.write("// an edit\n")
    assert source_digest(copy) != native.source_digest
