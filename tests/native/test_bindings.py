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


def graph_arguments():
    columns = {name: floats(70, 1) for name in ("returns", "weights")}
    rows = {"observations": floats(70, 3), "actions": integers(70, 1), "masks": flags(70, 2)}
    return rows | columns | {"errors": floats(70), "totals": floats(2)}


def graph(
    observations, actions, masks, returns, weights, errors, totals, inputs=(0, 0, 0, 1, 3, 3, 2, 4)
):
    values = native.Choosing([2], 1, native.Readout.values)
    network = native.Network(floats(3), floats(3), floats(), dense(), values)
    nodes = [native.Forward(network, observations, None, True, True)]
    nodes += map(native.Given, (actions, masks, returns, weights))
    nodes += [native.Call("td_loss", inputs, values, [1, 1], True)]
    native.Graph(engine(), 70, nodes, {5: errors}, totals)()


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
    engine, network, envs = map((rollout := collect_arguments()).pop, ("engine", "network", "envs"))
    following = native.Sequels(next_observations, next_masks)
    native.Collect(engine, network, envs, native.Rollout(**rollout), False, following).run(0)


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
    "graph": (graph, graph_arguments),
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
            if (
                name == "gradient"
                and key in ("columns", "results")
                and len(wrong) == len(value)
                and wrong[-1] is None
            ):
                continue  # the last may be left out
            if key == "idle" and wrong is None:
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
        lambda: graph(**graph_arguments(), inputs=(0, 0, 5, 1, 3, 3, 2, 4)),
        lambda: graph(**graph_arguments(), inputs=(0, 0, 1, 1, 3, 3, 2, 4)),
        lambda: graph(**graph_arguments(), inputs=(0, 0, 0)),
        lambda: native.Choosing([2], 1, native.Readout.values, atoms=257),
        lambda: native.Choosing([], 1, native.Readout.values),
        lambda: native.Program([None]),
        lambda: native.blend(**blend_arguments() | {"interval": 0})(),
    ],
)
def test_what_would_reach_outside_a_graph_or_a_buffer_is_refused(wrong):
    with pytest.raises(ValueError, match=r"must|takes|take only|only|another|missing"):
        wrong()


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
