"""Nothing that Python passes can make the C++ read or write out of bounds."""

import ast
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.extension import native, source_digest
from tests.building import make_backend, make_envs, random_policy
from tests.native import arguments as valid
from tests.native.arguments import collect, collect_arguments, flags, floats, integers, zeros

SOURCES = Path(__file__).parents[2] / "native"


def done_flags(*shape):
    return zeros("terminated truncated", *shape, dtype=bool)


def step_arguments():
    observations = zeros("observations final_observations", 5, 3)
    return {"actions": integers(5, 1), "rewards": floats(5), **observations, **done_flags(5)}


def optimiser_arguments():
    settings = ("beta1", "beta2", "epsilon", "max_gradient_norm", "muon_momentum", "muon_rate")
    return {
        "engine": valid.engine(),
        **zeros("parameters gradients first second", 12),
        "steps": integers(),
        "fault": np.full((), -1),
        "learning_rate": floats(),
        "matrices": [(2, 3, 2)],
        **dict.fromkeys(settings, 0.5),
        "totals": floats(1),
    }


def storage_arguments():
    return {
        **zeros("observations next_observations", 6, 4),
        **zeros("terminated ended", 6, dtype=bool),
        **zeros("largest beta"),
        **zeros("inserted rejected", dtype=np.int64),
        "actions": integers(6, 1),
        "next_masks": flags(6, 2),
        "rewards": floats(6),
        "episodes": integers(6),
        "playing": integers(2),
        "tree": floats(32),
        "key": integers(3),
    }


def replay(storage=None, goal=(2, 0, 2)):
    settings = native.ReplaySettings(1, 0, 1, 3, native.Goal(*goal, 0, 0, 0, True), False, 1)
    storage = native.ReplayStorage(**storage or storage_arguments())
    return native.Replay(native.Pool(2), storage, settings)


def transitions(count):
    observations = zeros("observations next_observations", count, 4)
    return observations | {"actions": integers(count, 1), "next_masks": flags(count, 2)}


def insert_arguments():
    return transitions(4) | done_flags(4) | {"rewards": floats(4), "idle": flags(4)}


def sample_arguments():
    return transitions(3) | zeros("weights returns discounts", 3) | {"indices": integers(3)}


def sample(indices, weights, storage=None, **batch):
    replay(storage).sampling(indices, weights, native.ReplayBatch(**batch))()


def collect_next(**arrays):
    collect(**collect_arguments(), next_observations=native.NextObservations(**arrays)).run(0)


NOISE = {"rows": floats(2), "columns": floats(3)}
# The arguments of each kernel that matches a Python function, other than the engine.
FUNCTIONS = {
    "gae": {
        **zeros("rewards final_values ratios advantages returns", 2, 5),
        **zeros("reward_scale mean variance explained_variance"),
        **done_flags(2, 5),
        **dict.fromkeys(("gamma", "gae_lambda", "reward_clip", "rho_clip", "c_clip"), 1.0),
        "values": floats(3, 5),
    },
    "discounted_moments": {
        **zeros("before after", 5),
        **zeros("mean variance largest"),
        **done_flags(2, 5),
        **dict.fromkeys(("gamma", "reward_clip"), 1.0),
        "rewards": floats(2, 5),
    },
    "prioritise": zeros("advantages weights", 2, 5)
    | {"uniforms": floats(3), "beta": floats(), "alpha": 1, "rows": integers(3, 2)},
    "standardise": zeros("values standardised", 7) | zeros("mean variance"),
    "moments": zeros("rows", 7, 3) | zeros("mean variance", 3),
    "blend": zeros("source target blended", 5) | {"clock": integers(), "share": 0.5, "interval": 2},
    "perturb": zeros("means deviations weights", 2, 3) | NOISE,
    "grad_deviations": zeros("grad_weights gradient", 2, 3) | NOISE,
    "normals": zeros("key next_key", 3, dtype=np.int64)
    | {"places": integers(5), "values": floats(5, 4)},
}


def run_function(name, **changed):
    getattr(native, name)(**{"engine": valid.engine()} | FUNCTIONS[name] | changed)()


# Each is a call, and a function that makes valid arguments for it.
CALLS = {name: (partial(run_function, name), given.copy) for name, given in FUNCTIONS.items()} | {
    "storage": (lambda **given: sample(**sample_arguments(), storage=given), storage_arguments),
    "insert": (lambda **given: replay().insert(**given), insert_arguments),
    "sample": (sample, sample_arguments),
    "update priorities": (
        lambda **given: replay().prioritising(**given, errors=True)(),
        lambda: {"indices": integers(3), "values": floats(3)},
    ),
    "mask": (lambda legal: valid.probe_envs(banned=1).mask(legal), lambda: {"legal": flags(5, 2)}),
    "step": (lambda **given: valid.probe_envs().step(**given), step_arguments),
    "collect": (collect, collect_arguments),
    "next": (collect_next, lambda: {"observations": floats(2, 5, 3), "masks": flags(2, 5, 2)}),
    "needed": (lambda **flag: collect(**collect_arguments(), **flag), lambda: {"needed": flags(5)}),
    "actor": (valid.actor, valid.actor_arguments),
    "minibatch": (lambda **given: valid.minibatch(**given)(), valid.minibatch_arguments),
    "rows": (
        lambda rows: valid.minibatch(**valid.minibatch_arguments()).run_rows(rows),
        lambda: {"rows": integers(6)},
    ),
    "optimiser": (native.Optimiser, optimiser_arguments),
}


def corrupted(value):
    if isinstance(value, np.ndarray):
        yield value.astype(np.float64)
        yield np.zeros((*value.shape, 1), value.dtype)
        for axis in range(value.ndim):
            yield np.concatenate([value, value], axis)
        if value.size > 1:
            yield np.stack([value, value], -1)[..., 0]  # the right shape, with gaps
    if type(value).__module__ == native.__name__ or isinstance(value, np.ndarray):
        yield None


# The arguments that may have any number of rows, and those that may be None.
ANY_LENGTH = {"moments": ["rows"], "minibatch": ["states", "inputs", "results"]}
OPTIONAL = {"insert": ["idle"], "needed": ["needed"], "minibatch": ["states", "inputs", "results"]}


@pytest.mark.parametrize("name", CALLS)
def test_each_argument_is_refused_in_a_wrong_form(name):
    call, make = CALLS[name]
    arguments = make()
    call(**arguments)
    for key, value in arguments.items():
        for wrong in corrupted(value):
            if key in ANY_LENGTH.get(name, ()) and np.shape(wrong)[:1] == (2 * len(value),):
                continue
            if key in OPTIONAL.get(name, ()) and wrong is None:
                continue
            with pytest.raises((TypeError, ValueError)):
                call(**arguments | {key: wrong})


@pytest.mark.parametrize("garbage", [-(2**63), -1, 3, 2**63 - 1])
@pytest.mark.parametrize("nodes", [np.nan, -1, 1, np.inf])
def test_a_replay_state_of_garbage_reaches_no_memory_outside(garbage, nodes):
    storage, batch = storage_arguments(), sample_arguments()
    for name in ("episodes", "playing", "inserted", "rejected", "key"):
        storage[name][...] = garbage
    storage["tree"][...] = nodes
    sample(**batch, storage=storage)
    replay(storage).insert(**insert_arguments())
    assert {*batch["indices"]} <= {*range(6)}


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: replay(goal=(2, 0, 3)),
        lambda: replay(goal=(2, -1, 2)),
        lambda: native.Program([None]),
        lambda: run_function("blend", interval=0),
    ],
)
def test_what_would_reach_outside_a_buffer_is_refused(wrong):
    with pytest.raises(ValueError, match=r"must|missing"):
        wrong()


def test_a_function_refuses_none_as_its_engine():
    with pytest.raises(TypeError):
        run_function("moments", engine=None)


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
        valid.probe_envs().observe(observations)


@pytest.mark.parametrize("action", [-1, 2, 2**32])
def test_an_action_out_of_range_reaches_no_env(action):
    envs, arguments = valid.probe_envs(), step_arguments()
    arguments["actions"][4] = action
    with pytest.raises(ValueError, match="for env 4 is not from 0 to 1"):
        envs.step(**arguments)
    assert envs.take_totals()["episodes"] == 0


def test_a_library_that_holds_no_env_is_refused():
    for library in ("nowhere", native.__file__):
        with pytest.raises(ValueError, match=r"cannot load|holds no env"):
            native.EnvKind("mine", {}, library)


@pytest.mark.parametrize(
    "matrices", [[(-1, 2, 2)], [(10, 2, 2)], [(0, 2, 2), (3, 2, 2)], [(0, 2**62, 4)], [(0, 0, 2)]]
)
def test_a_matrix_outside_the_parameters_is_refused(matrices):
    with pytest.raises(ValueError, match="inside the parameters"):
        native.Optimiser(**optimiser_arguments() | {"matrices": matrices})


@pytest.mark.parametrize("parameters", [{"actions": 0}, {"actions": np.nan}, {"colour": 1}])
def test_a_bad_env_parameter_is_refused(parameters):
    with pytest.raises(ValueError, match="probe"):
        native.EnvKind("probe", parameters)


def test_a_kernel_keeps_what_it_was_built_on_alive():
    arguments = collect_arguments()
    kernel, terminated = collect(**arguments), arguments["terminated"]
    del arguments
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
    run_function("moments")
    assert np.float32(1e-38) / np.float32(100) > 0


def test_the_stub_names_what_the_module_has():
    stub = ast.parse((SOURCES / "_runner_native.pyi").read_text())

    def declared(node):
        variables = [n.target.id for n in node.body if isinstance(n, ast.AnnAssign)]
        return public([*variables, *(n.name for n in node.body if hasattr(n, "name"))])

    def public(names):
        return {name for name in names if not name.startswith("_")}

    assert declared(stub) == public(vars(native))
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == public(vars(getattr(native, node.name))), node.name


def test_an_edit_to_the_cpp_changes_the_digest(tmp_path):
    copy = shutil.copytree(SOURCES, tmp_path / "native")
    assert source_digest(copy) == native.source_digest
    with (copy / "envs" / "breakout.hpp").open("a") as header:
        header.write("// an edit\n")
    assert source_digest(copy) != native.source_digest
