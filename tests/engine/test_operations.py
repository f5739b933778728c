"""Outputs, gradients and running statistics on the engine, against autograd in float64."""

import copy
import math
import random

import pytest
import torch
from hypothesis import settings
from torch import nn

from runner.backends.eager.update import set_gradients
from runner.extension import native
from runner.optim.flat import Flat
from tests.engine.blocks import BLOCKS, LOSSES, Block
from tests.engine.running import OnEngine

EVERY_SET = native.instruction_sets()


def network_of(names, width, seed):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(width, width))
    for name in names:
        network.append(block := Block(BLOCKS[name], width))
        network.append(nn.Softsign())  # so that no block's size swamps the next
        width = block.width
    Flat(network.train())
    return network


def with_gradients(network):
    def run(rows):
        outputs = network(rows)
        set_gradients([network], (outputs + 0.3).square().mean())
        return outputs

    return run


def largest_error(network, engine, indices, **options):
    exact = copy.deepcopy(network).double()
    Flat(exact)
    pairs = [(engine(indices, **options), with_gradients(exact)(engine.rows[indices].double()))]
    pairs += zip(network.buffers(), exact.buffers(), strict=True)
    errors = [(found - wanted).abs().max() / (0.1 + wanted.abs().max()) for found, wanted in pairs]
    floor = max(p.grad.abs().max() for p in exact.parameters()) / 10 + 1e-3
    for found, wanted in zip(network.parameters(), exact.parameters(), strict=True):
        errors.append((found.grad - wanted.grad).abs().max() / (floor + wanted.grad.abs().max()))
    return torch.stack(errors).max().nan_to_num(math.inf).item()


def check_against_autograd(names, width, size, seed=0, threads=2, instruction_sets=EVERY_SET):
    network = network_of(names, width, seed)
    engine = OnEngine(with_gradients(network), torch.randn(2 * size, width), [network], threads)
    halves = torch.randperm(2 * size).chunk(2)
    for name in instruction_sets:
        # Rounding may put a value on the other side of a ReLU, but not in both halves of the rows.
        errors = (largest_error(network, engine, half, instruction_set=name) for half in halves)
        assert any(error < 2e-4 for error in errors), (names, width, size, seed, name)


@pytest.mark.parametrize("name", BLOCKS)
def test_each_block_matches_autograd(name):
    check_against_autograd([name], width=5, size=83, instruction_sets=EVERY_SET[:1])


@pytest.mark.parametrize("seed", range(settings().max_examples))
def test_random_networks_and_losses_match_autograd(seed):
    draw = random.Random(seed)
    names = [*draw.choices([*BLOCKS], k=draw.randint(1, 4)), draw.choice([*LOSSES])]
    width, size, threads = draw.randint(1, 70), draw.randint(8, 400), draw.randint(1, 3)
    check_against_autograd(names, width, size, seed, threads)


def test_a_batch_of_one_row_matches_autograd():
    check_against_autograd(["conv2d", "layer_norm", "normal"], width=3, size=1)


def test_the_bits_are_the_same_on_any_number_of_threads(instruction_set):
    found = []
    for threads in (1, 2, 5):
        network = network_of(["batch_norm", "conv1d", "batch_extremes"], 9, 0)
        network.append(nn.Dropout(0.3))
        engine = OnEngine(with_gradients(network), torch.randn(1001, 9), [network], threads)
        outputs = engine(instruction_set=instruction_set)
        tensors = [outputs, *network.buffers(), *(p.grad for p in network.parameters())]
        found.append(torch.cat([tensor.flatten() for tensor in tensors]))
    assert all(torch.equal(found[0], other) for other in found)


SPECIAL = [0, 1, -1, 0.5, -2.5, 1e-30, 1e-4, 30, 88.5, 100, -100, 1e30]
NOT_FINITE = [math.inf, -math.inf, math.nan]
WIDE_RANGE = "exp expm1 log log1p sqrt tanh sigmoid erf erfinv floor round abs relu reciprocal"


@pytest.mark.parametrize("name", WIDE_RANGE.split())
def test_a_function_is_accurate_everywhere(instruction_set, name):
    grid = [torch.linspace(-1, 1, 501), torch.linspace(-80, 80, 501), torch.logspace(-30, 30, 501)]
    rows = torch.cat([torch.tensor(SPECIAL + NOT_FINITE), *grid])[:, None]
    function = getattr(torch, name)
    found = OnEngine(function, rows, [])(instruction_set=instruction_set)
    floor = 5e-7 if name in ("tanh", "erf", "sigmoid") else 1e-37
    expected = function(rows.double()).float()
    torch.testing.assert_close(found, expected, rtol=2e-6, atol=floor, equal_nan=True)


@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_sines_are_accurate_over_many_turns(instruction_set, function):
    rows = torch.linspace(-1000, 1000, 20001)[:, None]
    found = OnEngine(function, rows, [])(instruction_set=instruction_set)
    torch.testing.assert_close(found, function(rows.double()).float(), rtol=0, atol=5e-7)


def test_nan_spreads_as_it_does_in_torch(instruction_set):
    def extremes(x):
        a, b = x.unbind(1)
        return torch.stack([a.maximum(b), a.minimum(b), x.amax(1), a.clamp(0, 1), x.argmax(1)], 1)

    rows = torch.tensor([[math.nan, 1], [1, math.nan], [-math.inf, -math.inf], [2, 2]])
    found = OnEngine(extremes, rows)(instruction_set=instruction_set)
    torch.testing.assert_close(found, extremes(rows), equal_nan=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.gather(1, (x[:, :1] > 50).long() * 2), "an index is not from 0 to 1"),
        (lambda x: torch.distributions.Normal(x, 50 - x).entropy(), "a distribution's arguments"),
    ],
)
def test_what_torch_would_refuse_is_refused_with_its_line(function, message):
    engine = OnEngine(function, rows := torch.rand(70, 2))
    engine()
    rows[69] = 99
    with pytest.raises(native.CheckError, match=rf"{message}.*test_operations.py:\d+"):
        engine()


def test_an_equal_record_shares_its_plan_and_uses_its_own_tensors():
    networks = [network_of(["batch_norm"], 4, seed) for seed in (0, 1)]
    engines = [OnEngine(with_gradients(n), torch.randn(50, 4), [n]) for n in networks]
    assert engines[0].plan is engines[1].plan
    for network, engine in zip(networks, engines, strict=True):
        assert largest_error(network, engine, torch.arange(50)) < 2e-4


@pytest.mark.skipif(EVERY_SET == ["baseline"], reason="needs a fused multiply-add")
@pytest.mark.parametrize("divisor", [0.1, -0.1, 0.7])
def test_a_quotient_that_rounds_to_a_whole_number_keeps_its_remainder(divisor):
    def divide(x):
        return torch.cat([x % divisor, x.fmod(divisor), x // divisor], 1)

    rows = torch.arange(-30.0, 31)[:, None] * 0.7
    torch.testing.assert_close(OnEngine(divide, rows)(), divide(rows))


def test_a_large_image_is_pooled_without_a_table_of_all_pairs_of_pixels():
    def pool(x):
        return nn.functional.avg_pool2d(x.view(-1, 1, 256, 256), 60, ceil_mode=True).flatten(1)

    rows = torch.rand(3, 256 * 256)
    torch.testing.assert_close(OnEngine(pool, rows)(), pool(rows))
