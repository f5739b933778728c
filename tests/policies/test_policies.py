import numpy as np
import pytest
import torch

from runner.envs.batch import Spaces
from runner.envs.observations import Field, Observations
from runner.errors import InputError
from runner.policies.cnn import CNN, CNNConfig
from runner.policies.layers import StateParts
from runner.policies.recurrent import LSTM, MinGRU
from runner.policies.scaling import Scaling, ScalingConfig, moments
from tests.building import KINDS, network_of, spaces_of
from tests.policies.test_distributions import SPACES


def vector(size):
    return spaces_of(size, 1).observations


def test_the_lstm_is_torchs_own_on_each_episode():
    torch.manual_seed(0)
    ours, theirs = LSTM(6), torch.nn.LSTM(6, 6)
    ours.from_input.weight, ours.from_state.weight = theirs.weight_ih_l0, theirs.weight_hh_l0
    ours.from_input.bias.data = theirs.bias_ih_l0.data + theirs.bias_hh_l0.data
    inputs, state, starts = torch.randn(9, 2, 6), torch.randn(2, 12), torch.zeros(9, 2, dtype=bool)
    starts[4] = True
    outputs = ours(inputs, parts := StateParts(state, starts))
    first, (second, last) = theirs(inputs[:4], state[None].chunk(2, -1))[0], theirs(inputs[4:])
    torch.testing.assert_close(outputs, torch.cat([first, second]))
    torch.testing.assert_close(torch.stack(parts.next_parts), torch.cat(last))


@torch.no_grad()
def test_the_mingru_follows_its_equations():
    torch.manual_seed(0)
    cell, inputs, state = MinGRU(5), torch.randn(7, 3, 5), torch.randn(3, 5)
    starts = torch.rand(7, 3) < 0.3
    outputs, h = cell(inputs, StateParts(state, starts)), state.numpy()
    for x, start, output in zip(inputs.numpy(), starts.numpy(), outputs, strict=True):
        gates = x @ cell.gates.weight.numpy().T
        c, (squashed, z, p) = gates[:, :5], np.split(1 / (1 + np.exp(-gates)), 3, 1)
        h = (1 - z) * h * ~start[:, None] + z * np.where(c >= 0, c + 0.5, squashed)
        np.testing.assert_allclose(output, p * h + (1 - p) * x, atol=1e-5)


def test_fixed_scaling_repeats_its_values():
    scaling = Scaling(ScalingConfig("fixed", (1.0, 2.0), (10.0, 0.5), (1, 3)), vector(4))
    assert scaling(torch.full((1, 4), 4.0)).tolist() == [[30, 1, 1, 1]]


def test_fixed_scaling_that_does_not_cover_the_features_is_refused():
    with pytest.raises(InputError, match="2 values, which do not cover the env's 4 features"):
        Scaling(ScalingConfig("fixed", (1.0, 2.0), (1.0,), None), vector(4))


def test_running_scaling_divides_by_at_least_the_min_deviation():
    scaling = Scaling(ScalingConfig("running", (0.0,), (1.0,), None, 0.5), vector(2))
    scaling.add_moments(torch.tensor([1.0, 1.0]), torch.tensor([0.01, 16.0]), 10)
    assert scaling(torch.tensor([3.0, 3.0])).tolist() == pytest.approx([4, 0.5])


def test_a_min_deviation_that_the_scaling_does_not_use_gets_a_note():
    notes = []
    for kind in ("running", "auto"):
        ScalingConfig(kind, (0.0,), (1.0,), None, 0.5).check(2, notes.append)
    assert notes == ["policy.scaling.kind is auto, so its min_deviation is not used"]


def test_running_scaling_standardises_all_that_it_has_seen_and_clips_outliers():
    rows = np.random.default_rng(0).normal([0, 1000], [1, 0.5], (1000, 2)).astype(np.float32)
    rows[600:] += 3
    scaling = Scaling(ScalingConfig("running", (0.0,), (1.0,), None), vector(2))
    for part in map(torch.from_numpy, np.split(rows, [100, 600])):
        scaling.add_moments(**moments(part), count=len(part))
    exact = rows.astype(np.float64)
    expected = (exact - exact.mean(0)) / exact.std(0)
    np.testing.assert_allclose(scaling(torch.from_numpy(rows)), expected, atol=1e-3)
    assert scaling(torch.tensor([[1e6, -1e6]])).tolist() == [[10, -10]]


def test_the_mlp_starts_orthogonal_with_its_gains():
    policy = network_of(spaces_of(20, 3), 16, 2)[0]
    first, second, head = (layer.weight.detach() for layer in [*policy.layers][::2])
    for weight, gain in ((first, 2**0.5), (second, 2**0.5), (head[:3], 0.01), (head[3:], 1)):
        torch.testing.assert_close(weight @ weight.T / gain**2, torch.eye(len(weight)))
    assert [matrix.shape for matrix in policy.hidden_matrices()] == [(16, 20), (16, 16)]


def check_size(network, size, spaces):
    from torch.utils.flop_counter import FlopCounterMode

    assert size.weights == sum(parameter.numel() for parameter in network.parameters())
    assert size.state == network.state_size
    inputs = [torch.zeros(1, spaces.observations.size)]
    if size.state:
        state = torch.zeros(1, size.state, requires_grad=True)  # as in the middle of a segment
        inputs = [inputs[0][None], state, torch.zeros(1, 1, dtype=bool)]
    with FlopCounterMode(display=False) as counter:
        network(*inputs)[0].sum().backward()
    assert counter.get_total_flops() == 2 * (size.forward + size.backward)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("depth", "separate"), [(0, False), (1, True), (3, False)])
@pytest.mark.parametrize("actions", SPACES[1:])
def test_the_stated_size_is_what_torch_counts(kind, depth, separate, actions):
    spaces = spaces_of(11, actions)
    network, config = network_of(spaces, 24, depth, kind, separate_critic=separate)
    check_size(network, config.size(spaces), spaces)


@pytest.mark.parametrize("shape", [(4, 84, 84), (40, 50, 3), (7, 9), (2, 16, 17, 3)])
def test_a_cnn_takes_images_of_any_layout_beside_other_fields(shape):
    fields = (Field((3,), path=("speed",)), Field(shape, "uint8", ("picture",), 255))
    spaces = Spaces(Observations(fields), SPACES[0])
    config = CNNConfig(16, 1, "relu", False, 0, "auto")
    check_size(CNN(config, spaces), config.size(spaces), spaces)


def test_a_cnn_sees_the_same_picture_with_its_channels_first_or_last():
    picture, outputs = torch.rand(3, 8, 9), []
    for laid_out in (picture, picture.permute(1, 2, 0)):
        torch.manual_seed(0)
        spaces = Spaces(Observations((Field(tuple(laid_out.shape)),)), SPACES[0])
        outputs.append(
            CNN(CNNConfig(16, 1, "relu", False, 0, "auto"), spaces)(laid_out.reshape(1, -1))
        )
    torch.testing.assert_close(*outputs)
