"""The distributions of random operations on the engine."""

import math

import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Laplace, Normal
from torch.nn import functional

from runner.algos.ppo import PPO, ppo_loss
from runner.backends.eager.update import set_gradients
from runner.optim.flat import Flat
from tests.engine.running import OnEngine
from tests.engine.training import Plain, trained

SIZE = 8192
ZEROS = torch.zeros(SIZE, 4)
LOGITS = torch.tensor([0.1, 0.2, 0.3, 0.4]).log()
# The largest correlation, or gap between two empirical CDFs, that chance explains.
CHANCE = 4.5 / math.sqrt(SIZE)

# Each maps zeros to `[sample, column]`, and its columns are independent.
DRAWS = {
    "dropout": lambda x: functional.dropout(x + 1, 0.3),
    "alpha_dropout": lambda x: functional.alpha_dropout(x + 1, 0.3, training=True),
    "dropout2d": lambda x: functional.dropout2d((x + 1)[..., None, None], 0.3).flatten(1),
    "rand_like": torch.rand_like,
    "randn_like": torch.randn_like,
    "randn": lambda x: torch.randn(len(x), 4),
    "randn, out=": lambda x: torch.randn(len(x), 4, out=torch.zeros_like(x)),
    "bernoulli, out=": lambda x: torch.bernoulli(x + 0.3, out=torch.zeros_like(x)),
    "normal": lambda x: torch.normal(x + 1, x + 2),
    "normal, broadcast": lambda x: torch.normal(x[:, :1], torch.ones(len(x), 4)),
    "normal, both broadcast": lambda x: torch.normal(x[:, :3, None], torch.ones(2)).flatten(1),
    "uniform_": lambda x: torch.empty_like(x).uniform_(-2, 3),
    "Normal.rsample": lambda x: Normal(x + 1, 0.5).rsample(),
    "Laplace.rsample": lambda x: Laplace(x, 2.0).rsample(),
    "Categorical.sample": lambda x: Categorical(logits=x[..., None] + LOGITS).sample().float(),
    "multinomial": lambda x: torch.multinomial((x + LOGITS).exp(), 3, replacement=True).float(),
    "gumbel_softmax": lambda x: functional.gumbel_softmax(x[..., None] + LOGITS, 0.7)[..., 3],
    "randint": lambda x: torch.randint(-2, 5, x.shape).float(),
    "bernoulli": lambda x: torch.bernoulli(x + torch.tensor([0.1, 0.3, 0.5, 0.9])),
    "two draws": lambda x: torch.cat([torch.randn_like(x), torch.randn_like(x)], 1),
}


def largest_gap(found, expected):
    """The Kolmogorov-Smirnov statistic, of the worst column."""
    found, expected = (x.T.contiguous().sort().values for x in (found, expected))
    points = expected + 1e-4  # past a discrete value, however it is rounded
    gaps = torch.searchsorted(found, points) - torch.searchsorted(expected, points)
    return gaps.abs().max() / SIZE


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_torchs_distribution_and_are_independent(name):
    torch.manual_seed(0)
    engine = OnEngine(DRAWS[name], ZEROS)
    first, second = engine(seed=1), engine(seed=2)
    assert largest_gap(first, DRAWS[name](ZEROS)) < CHANCE

    # Between columns, between calls, and between rows that are near or a tile apart.
    columns = torch.cat([first, second, *(first.roll(lag, 0) for lag in (1, 16, 64))], 1)
    assert columns.T.corrcoef().fill_diagonal_(0).abs().max() < CHANCE


def test_a_seed_gives_the_same_draws_on_any_number_of_threads():
    one, three = (OnEngine(DRAWS["randn_like"], ZEROS, threads=n)(seed=5) for n in (1, 3))
    assert torch.equal(one, three)


SHARED_DRAWS = {
    "randn": lambda: torch.randn(64),
    "randint": lambda: torch.randint(5, (64,)),
    "bernoulli": lambda: torch.bernoulli(torch.full((64,), 0.5)),
}


@pytest.mark.parametrize("name", SHARED_DRAWS)
def test_a_draw_without_rows_is_shared_by_the_batch_and_differs_between_calls(name):
    draw = SHARED_DRAWS[name]
    engine = OnEngine(lambda x: x + draw(), torch.zeros(300, 64))
    first, second = engine(seed=1), engine(seed=2)
    assert (first == first[0]).all()
    assert first[0].std() > 0.3
    assert not torch.equal(first, second)


def test_draws_differ_between_runs_of_a_batch_that_is_seeded_once():
    engine = OnEngine(DRAWS["randn_like"], ZEROS)
    first, second = engine(seed=1), engine(seed=1, runs=2)
    assert torch.cat([first, second], 1).T.corrcoef().fill_diagonal_(0).abs().max() < CHANCE


@pytest.mark.parametrize("after", [nn.Identity, lambda: nn.BatchNorm1d(4)])
def test_dropout_has_the_same_mask_forward_and_backward(after):
    """A batch norm makes the backward pass a later sweep over the rows than the forward pass."""
    torch.manual_seed(0)
    network, rows = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), after()), torch.randn(300, 4)
    Flat(network)

    def loss_of(dropped):
        return (network[2](dropped) - 1).pow(4).mean()

    def differentiate(x):
        set_gradients([network], loss_of(dropped := network[:2](x)))
        return dropped

    kept = OnEngine(differentiate, rows, [network])(seed=3) != 0
    (expected,) = torch.autograd.grad(loss_of(2 * kept * network[0](rows)), network[0].weight)
    assert 0.4 < kept.float().mean() < 0.6
    torch.testing.assert_close(network[0].weight.grad, expected, atol=1e-4, rtol=1e-4)


class LockedDropout(Plain):
    """Draws one mask for each sequence, and reports how it changes along the sequence."""

    state_size = 2  # whether a step has been made, and its mask

    def forward(self, observations, state, starts):
        mask, changes = functional.dropout(torch.ones(len(state)), 0.5, self.training), []
        for start in starts:
            state = state * ~start[:, None]
            changes.append(state[:, 0] * (state[:, 1] != mask))
            state = torch.stack([torch.full_like(mask, self.training), mask], 1)
        return *super().forward(observations)[:2], state, {"changes": torch.stack(changes)}


class LoggingPPO(PPO):
    def loss(self, choice, values, **rest):
        return ppo_loss(choice, values, **rest) | {"changes": choice.extras["changes"].mean()}


def test_a_mask_that_is_drawn_before_the_time_loop_lasts_the_sequence(train, backend):
    run = trained(train, LoggingPPO, f"backend={backend}", network=LockedDropout)
    assert [record["changes"] for record in run.records] == [0] * 4
