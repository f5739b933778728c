"""Nothing that Python passes can make the C++ read or write out of bounds."""

import ast
import gc
import shutil
from pathlib import Path

import numpy as np
import pytest

from runner.extension import native, source_digest

SOURCES = Path(__file__).parents[2] / "native"


def floats(*shape):
    return np.zeros(shape, np.float32)


def flags(*shape):
    return np.zeros(shape, np.bool_)


def engine():
    return native.Engine(native.instruction_sets()[0], native.Pool(2))


def weights(*shape):
    return native.Weights(floats(*shape), floats(*shape))


def dense(inputs=3, outputs=3):
    return native.Dense(weights(outputs, inputs), weights(outputs), False)


def network_arguments(outputs=3):
    layers = native.Chain([native.MinGRU(weights(9, 3)), dense(3, outputs)])
    scaling = {"offset": floats(3), "scale": floats(3), "limit": floats()}
    return scaling | {"layers": layers, "choosing": native.Choosing([outputs - 1], 1)}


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
        "network": native.Network(**network_arguments()),
        "envs": batch(banned=1),
        "observations": floats(3, 5, 3),
        "masks": flags(2, 5, 2),
        "actions": np.zeros((2, 5, 1), np.int64),
        "log_probs": floats(2, 5),
        "starts": flags(2, 5),
        "states": floats(2, 5, 3),
    }


def collect(engine, network, envs, **rollout):
    return native.Collect(engine, network, envs, native.Rollout(**rollout), False)


def actor(engine, network, **rollout):
    return native.Actor(engine, network, native.Rollout(**rollout), False)


def gradient_arguments():
    return {
        "engine": engine(),
        "network": native.Network(**network_arguments()),
        "observations": floats(9, 3),
        "masks": flags(9, 2),
        "actions": np.zeros((9, 1), np.int64),
        "starts": flags(9),
        "states": floats(3, 3),
        "columns": [floats(9) for _ in range(5)],
        "coefficients": [floats() for _ in range(4)],
        "results": [floats(9), floats(9)],
        "latest": floats(6),
        "totals": floats(6),
    }


def gradient(observations, masks, actions, starts, states, **rest):
    samples = native.Samples(observations, masks, actions, starts, states)
    return native.Gradient(head="ppo_loss", samples=samples, **rest)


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


def at_once(bind):
    return lambda **arguments: bind(**arguments)()


CALLS = {
    "discounted_moments": (at_once(native.discounted_moments), discounted_arguments),
    "prioritise": (at_once(native.prioritise), prioritise_arguments),
    "mask": (lambda legal: batch(banned=1).mask(legal), lambda: {"legal": flags(5, 2)}),
    "standardise": (at_once(native.standardise), standardise_arguments),
    "step": (lambda **arguments: batch().step(**arguments), step_arguments),
    "weights": (native.Weights, lambda: {"values": floats(2, 3), "gradient": floats(2, 3)}),
    "network": (native.Network, network_arguments),
    "collect": (collect, collect_arguments),
    "actor": (actor, lambda: {k: v for k, v in collect_arguments().items() if k != "envs"}),
    "gradient": (gradient, gradient_arguments),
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
    if isinstance(value, list) and isinstance(value[0], np.ndarray):
        yield value[:-1]
        yield from ([*value[:-1], last] for last in spoiled(value[-1]))
    if type(value).__module__ == native.__name__ or isinstance(value, np.ndarray):
        yield None


@pytest.mark.parametrize("name", CALLS)
def test_each_argument_is_refused_in_a_wrong_form(name):
    call, make = CALLS[name]
    call(**make())
    for key, value in make().items():
        for wrong in spoiled(value):
            if (name, key) == ("moments", "rows") and np.shape(wrong) == (14, 3):
                continue  # any number of rows will do
            if key in ("columns", "results") and len(wrong) == len(value) and wrong[-1] is None:
                continue  # the last may be left out
            with pytest.raises((TypeError, ValueError)):
                call(**make() | {key: wrong})


@pytest.mark.parametrize(
    "make",
    [
        lambda: native.Dense(weights(3), None, False),
        lambda: native.Dense(weights(3, 2), weights(2), False),
        lambda: native.Dense(weights(3, 2), None, True),
        lambda: native.Activate(native.Activation.tanh, 0),
        lambda: native.Constants(weights(2, 2), 3),
        lambda: native.Constants(weights(2), -1),
        lambda: native.MinGRU(weights(8, 3)),
        lambda: native.LSTM(weights(12, 5), weights(12), weights(12, 4)),
        lambda: native.LSTM(weights(8, 5), weights(8), weights(12, 3)),
        lambda: native.LSTM(weights(8, 5), weights(12), weights(12, 3)),
        lambda: native.Chain([]),
        lambda: native.Chain([None]),
        lambda: native.Chain([dense(3, 4), dense(3, 4)]),
        lambda: native.Branches([dense(3, 4), dense(4, 4)]),
        lambda: native.Choosing([3, -1], 2),
        lambda: native.Network(**network_arguments(4) | {"choosing": native.Choosing([], 1)}),
    ],
)
def test_layers_that_do_not_fit_together_are_refused(make):
    with pytest.raises((TypeError, ValueError)):
        make()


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
        gradient(**gradient_arguments()).run(np.array([0] * 299 + [row]))


def test_an_actor_refuses_a_time_outside_its_rollout():
    kernel = actor(**CALLS["actor"][1]())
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


def test_a_part_of_a_segment_is_refused():
    with pytest.raises(ValueError, match="whole segments"):
        gradient(**gradient_arguments()).run(np.arange(4))


@pytest.mark.parametrize(
    "matrices", [[(-1, 2, 2)], [(10, 2, 2)], [(0, 2, 2), (3, 2, 2)], [(0, 2**62, 4)], [(0, 0, 2)]]
)
def test_a_matrix_outside_the_parameters_is_refused(matrices):
    with pytest.raises(ValueError, match="inside the parameters"):
        native.Optimiser(**optimiser_arguments() | {"matrices": matrices})


def test_a_network_that_does_not_fit_the_env_is_refused():
    network = native.Network(**network_arguments(outputs=2))
    with pytest.raises(ValueError, match="the env's kind of action"):
        collect(**collect_arguments() | {"network": network, "masks": flags(2, 5, 0)})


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
    layer = native.Dense(weights(3, 3), native.Weights(floats(3) + np.nan, floats(3)), False)
    network = native.Network(**network_arguments() | {"layers": layer})
    arguments = collect_arguments() | {"network": network, "states": floats(2, 5, 0)}
    collect(**arguments).run(0)
    assert np.take_along_axis(arguments["masks"], arguments["actions"], 2).all()
    assert np.isnan(arguments["log_probs"]).all()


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
