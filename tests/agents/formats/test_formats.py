"""Compares each format with the Python agent, on policies with random weights."""

import ctypes
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import nn

from runner.agents.agent import Agent
from runner.agents.formats import c_file, programs
from runner.agents.formats.greedy import observation_ports
from runner.envs.actions import Readout
from runner.envs.batch import Spaces
from runner.envs.python.spaces import actions_of, observations_of
from runner.errors import InputError
from runner.policies.cnn import CNN, CNNConfig
from runner.policies.policy import Policy
from runner.policies.scaling import Scaling, ScalingConfig
from tests.agents.formats.running import compile_c, run_export
from tests.building import network_of
from tests.engine.blocks import BLOCKS, Block
from tests.envs.test_action_spaces import ROBOT

VECTOR = spaces.Box(-20, 20, (5,))
ODD_KEY = 'a */ #error "é\\\n??/ $'
MIXED = spaces.Dict(
    {
        ODD_KEY: spaces.Box(-3, 3, (2, 2)),
        "a error": spaces.Discrete(3, start=-1),
        "pair": spaces.Tuple([spaces.MultiDiscrete([2, 4]), spaces.Box(0, 9, (3,), np.uint8)]),
    }
)
IMAGES = spaces.Dict(
    frames=spaces.Box(0, 255, (2, 7, 8, 3), np.uint8),
    planes=spaces.Box(-1, 1, (2, 9, 6)),
    speed=VECTOR,
)
ONE, SEVERAL = spaces.Discrete(4, start=-2), spaces.MultiDiscrete([3, 2, 4], start=[0, 5, -1])
CONTROLS = spaces.Box(
    np.array([[-0.1, 1], [-np.inf, 0]]), np.array([[0.1, 3], [np.inf, np.inf]]), dtype=np.float64
)
SQUASHED = Readout("squashed")
RAINBOW = Readout("values", duelling=True, atoms=7, low=-2, high=5)


class Residual(nn.Module):
    def __init__(self, env_spaces):
        super().__init__()
        self.encoder, self.norm = nn.Linear(env_spaces.observations.size, 8), nn.LayerNorm(8)
        self.head = nn.Linear(8, env_spaces.actions.outputs + 1)

    def forward(self, observations):
        hidden = self.encoder(observations)
        outputs = self.head(hidden + self.norm(hidden).sin())
        return outputs[:, :-1], outputs[:, -1]


class Branching(Residual):
    def forward(self, observations):
        return super().forward(observations if observations.sum() > 0 else -observations)


class Blocks(nn.Module):
    """A little of each kind of layer that the engine takes."""

    NAMES = "class_token conv_strided conv_transposed max_pool embedding batch_norm scatter_add"
    MORE = "inverses powers gru_cell second_derivative Mish sorting"

    def __init__(self, env_spaces):
        super().__init__()
        width, names = env_spaces.observations.size, f"{self.NAMES} {self.MORE}".split()
        self.blocks = nn.ModuleList(Block(BLOCKS[name], width) for name in names)
        self.head = nn.Linear(sum(block.width for block in self.blocks), env_spaces.actions.outputs)

    def forward(self, observations):
        features = torch.cat([block(observations / 20) for block in self.blocks], 1)
        return self.head(features.tanh()), features[:, 0], {"features": features}


def stack(kind, depth=2, **keywords):
    return lambda env_spaces: network_of(env_spaces, 12, depth, kind, **keywords)[0]


def cnn(env_spaces):
    return CNN(
        CNNConfig(12, 1, "tanh", False, 0, ((4, 3, 2), (5, 2, 1)), layer_norm=True), env_spaces
    )


# The observations, the actions, whether they are masked, the readout, and the network.
CASES = {
    "mlp": (VECTOR, ONE, False, Readout(), stack("mlp")),
    "linear": (spaces.Discrete(9), spaces.MultiBinary(3), False, Readout(), stack("mlp", 0)),
    "gaussian": (VECTOR, CONTROLS, False, Readout(), stack("lstm", separate_critic=True)),
    "masked": (MIXED, SEVERAL, True, Readout(), stack("mingru", activation="gelu")),
    "squashed": (MIXED, CONTROLS, False, SQUASHED, stack("mingru", separate_critic=True)),
    "deterministic": (VECTOR, CONTROLS, False, Readout("deterministic"), stack("mlp")),
    "values": (VECTOR, ONE, True, Readout("values"), stack("mlp", activation="tanh")),
    "duelling": (VECTOR, SEVERAL, False, Readout("values", duelling=True), stack("lstm", 1)),
    "rainbow": (IMAGES, SEVERAL, True, RAINBOW, cnn),
    "own": (MIXED, CONTROLS, False, SQUASHED, Residual),
    "blocks": (VECTOR, CONTROLS, False, Readout(), Blocks),
}


def policy_of(observation_space, action_space, masked, readout, network):
    torch.manual_seed(0)
    actions = replace(actions_of(action_space, masked), readout=readout)
    env_spaces = Spaces(observations_of(observation_space), actions)
    scaling = Scaling(ScalingConfig("running", (0.0,), (1.0,), None), env_spaces.observations)
    policy = Policy(scaling, network(env_spaces), env_spaces)
    with torch.no_grad():
        for weights in policy.parameters():
            weights.normal_(0, weights[0].numel() ** -0.5 if weights.dim() > 1 else 0.2)
        scaling.offset.uniform_(-0.2, 0.2)
        scaling.scale.mul_(torch.rand_like(scaling.scale) + 0.5)
    return policy


def written(policy, path):
    if path.suffix == ".c":
        path.write_text(c_file.source(policy, "policy"))
    else:
        pytest.importorskip("onnxscript" if path.suffix == ".onnx" else "torch")
        path.write_bytes((programs.onnx if path.suffix == ".onnx" else programs.archive)(policy))
    return path


# ONNX is made from the torch program, and takes seconds: test_export.py has a recurrent one.
TRACED = [("rainbow", ".onnx"), ("own", ".onnx"), ("gaussian", ".pt2")]


@pytest.mark.parametrize(("case", "suffix"), [(c, ".c") for c in CASES] + TRACED)
def test_an_export_gives_the_agents_greedy_actions_for_any_number_of_envs(tmp_path, case, suffix):
    observation_space, action_space, masked, *_ = CASES[case]
    policy, random = policy_of(*CASES[case]), np.random.default_rng(0)
    exported = run_export(written(policy, tmp_path / f"p{suffix}"))
    observed = policy.spaces.observations
    fields = dict(zip(observation_ports(observed), observed.fields, strict=True))
    taken = set()
    for envs in (1, 7):
        agent, batch = Agent(policy, "test", True, 0), batch_space(observation_space, envs)
        state = np.zeros((envs, exported.state_size), np.float32)
        batch.seed(0)
        for _ in range(12):
            observations, mask = batch.sample(), None
            inputs = {port.name: field.pick(observations) for port, field in fields.items()}
            if masked:
                parts = [random.random((envs, n)) for n in policy.spaces.actions.choices]
                mask = inputs["mask"] = np.hstack([x >= x.max(1)[:, None] / 2 for x in parts])
            expected = agent.act(observations, mask=mask)
            actions = exported(inputs, state)
            actions = actions.reshape(expected.shape) if suffix == ".c" else actions
            assert actions.shape == expected.shape
            np.testing.assert_allclose(actions, expected, atol=2e-5)
            assert all(map(action_space.contains, actions.astype(action_space.dtype)))
            taken |= {action.tobytes() for action in actions}
    assert len(taken) > 1


@pytest.mark.parametrize("suffix", [".c", ".onnx"])  # ONNX is made from the torch program
def test_a_nested_action_is_exported_as_one_output_for_each_array(tmp_path, suffix):
    space = spaces.Tuple([ROBOT, spaces.Box(-np.inf, np.inf, (1,), np.int64)])
    policy = policy_of(VECTOR, space, False, Readout(), stack("mlp", 0))
    path = written(policy, tmp_path / f"p{suffix}")
    seen = np.random.default_rng(0).normal(size=(9, 5)).astype(np.float32)
    robot, count = Agent(policy, "test", True, 0).act(seen)
    expected = [*robot["arm"], robot["lamps"], robot["load"], robot["speed"], count]
    if suffix == ".c":
        compile_c("-shared", "-fPIC", path, "-o", tmp_path / "p.so")
        act = ctypes.CDLL(str(tmp_path / "p.so")).policy_act
        outputs = [np.zeros(x.shape, kind) for x, kind in zip(expected, "fiiiiq", strict=True)]
        for env in range(len(seen)):
            act(*(ctypes.c_void_p(array[env:].ctypes.data) for array in (seen, *outputs)))
    else:
        session = pytest.importorskip("onnxruntime").InferenceSession(str(path))
        names = ["0_arm_0", "0_arm_1", "0_lamps", "0_load", "0_speed", "1"]
        outputs = session.run([f"action_{name}" for name in names], {"observation": seen})
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape and len(np.unique(wanted)) > 1
        np.testing.assert_allclose(output, wanted, atol=2e-5)


def test_inputs_are_named_by_their_keys_as_valid_identifiers():
    assert [port.name for port in observation_ports(observations_of(MIXED))] == [
        "observation_a_error",
        "observation_a_error_2",
        "observation_pair_0",
        "observation_pair_1",
    ]


def test_a_torch_program_holds_no_pickle_and_no_path_of_this_machine(tmp_path):
    with zipfile.ZipFile(written(policy_of(*CASES["linear"]), tmp_path / "p.pt2")) as archive:
        files = {Path(name).name: archive.read(name) for name in archive.namelist()}
    tables = [json.loads(files[f"model_{kind}_config.json"]) for kind in ("weights", "constants")]
    entries = [entry for table in tables for entry in table["config"].values()]
    assert entries and not any(entry["use_pickle"] for entry in entries)
    assert not any(content for name, content in files.items() if name.endswith((".pt", ".pkl")))
    assert b"greedy.py" not in files["model.json"]


def test_two_c_policies_link_into_one_program_by_their_names(tmp_path):
    for name, case in (("left", "mlp"), ("right", "duelling")):
        (tmp_path / f"{name}.c").write_text(c_file.source(policy_of(*CASES[case]), name))
    (tmp_path / "main.c").write_text("""
        #include "left.c"
        #define RIGHT_DECLARATIONS_ONLY
        #include "right.c"
        int main(void) {
          float seen[LEFT_OBSERVATION_SIZE] = {0}, state[RIGHT_STATE_SIZE] = {0};
          int actions[RIGHT_ACTION_SIZE];
          left_act(seen, actions);
          right_act(seen, state, actions);
          return actions[0];
        }\n""")
    compile_c(tmp_path / "main.c", tmp_path / "right.c", "-o", tmp_path / "main")
    assert "error" not in c_file.source(policy_of(*CASES["masked"]), "p").replace("a_error", "")


@pytest.mark.parametrize("name", ["", "2fast", "a b", "x*/", "é", "_x", "ok\n"])
def test_a_name_that_is_not_an_identifier_is_refused(name):
    with pytest.raises(InputError, match="a letter first"):
        c_file.source(policy_of(*CASES["mlp"]), name)


def test_what_a_format_cannot_hold_is_refused_with_what_would_work(capfd):
    with pytest.raises(InputError, match=r"Branching cannot be written as C.*test_formats.py:\d+"):
        c_file.source(policy_of(VECTOR, ONE, False, Readout(), Branching), "policy")
    with pytest.raises(InputError, match=r"Branching cannot be exported.*must not branch"):
        programs.archive(policy_of(VECTOR, ONE, False, Readout(), Branching))
    assert capfd.readouterr() == ("", "")
