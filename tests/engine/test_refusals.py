"""If the engine cannot run some code, a note names the line, and the run trains in torch."""

import inspect
import re

import pytest
import torch
from torch import nn
from torch.nn import functional

from runner.algos.dqn import DQN
from runner.algos.ppo import PPO, ppo_loss
from runner.backends.eager.update import set_gradients
from runner.engine.refusal import UnsupportedError
from runner.optim.flat import Flat
from tests.engine.running import OnEngine
from tests.engine.training import Plain, trained_as_in_torch

# Each has a word that the refusal must contain, and one line of code.
UNTRACEABLE = {
    "item": ("item", lambda x: x * x.mean().item()),
    "if": ("`if`", lambda x: x if x.sum() > 0 else -x),
    "tolist": ("tolist", lambda x: x * x.tolist()[0][0]),
    "numpy": ("numpy", lambda x: torch.from_numpy(x.numpy() * 2)),
    "boolean index": ("index", lambda x: x + x[x > 0].sum()),
    "nonzero": ("nonzero", lambda x: x + x.nonzero().sum()),
    "svd": ("svd", lambda x: x + torch.linalg.svdvals(x)),
    "fft": ("fft", lambda x: torch.fft.rfft(x).abs()),
    "poisson": ("poisson", lambda x: torch.poisson(x.abs())),
    "randperm": ("randperm", lambda x: x[torch.randperm(len(x))]),
    "own generator": ("generator", lambda x: x + torch.randn(3, generator=torch.Generator())),
    "all pairs": ("mm", lambda x: (x @ x.T).softmax(1) @ x),
    "float64": ("float64", lambda x: x.double().exp().float()),
    "within torch": ("gamma", lambda x: torch.distributions.Gamma(x.exp(), 1).rsample()),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_a_refusal_names_the_operation_the_file_and_the_line(name):
    operation, function = UNTRACEABLE[name]
    with pytest.raises(UnsupportedError) as refusal:
        OnEngine(function, torch.zeros(32, 3))
    location = f"({__file__}:{function.__code__.co_firstlineno})"
    assert location in str(refusal.value)
    assert operation in str(refusal.value).replace(location, "")


LOSSES = {
    "contrastive": lambda x: functional.cross_entropy(x @ x.T, torch.arange(len(x))),
    "float64": lambda x: x.double().square().mean().float(),
    "bilinear": lambda x: functional.interpolate(x[:, None, None], (2, 6), mode="bilinear").mean(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_refusal_in_the_backward_pass_names_the_line_of_the_forward_pass(name):
    Flat(layer := nn.Linear(3, 3))

    def differentiate(x):
        set_gradients([layer], LOSSES[name](outputs := layer(x)))
        return outputs

    with pytest.raises(UnsupportedError) as refusal:
        OnEngine(differentiate, torch.zeros(32, 3))
    assert f"({__file__}:{LOSSES[name].__code__.co_firstlineno})" in str(refusal.value)


def test_a_refusal_stands_when_the_code_catches_it():
    def forgiving(x):
        try:
            return x * x.max().item()
        except Exception:
            return x

    with pytest.raises(UnsupportedError, match="reads a tensor's value"):
        OnEngine(forgiving, torch.zeros(32, 3))


def test_a_refusal_undoes_the_writes_to_tensors():
    norm = nn.BatchNorm1d(3)
    with pytest.raises(UnsupportedError):
        OnEngine(lambda x: norm(x) * x.max().item(), torch.zeros(32, 3))
    torch.testing.assert_close(norm.state_dict(), nn.BatchNorm1d(3).state_dict())


class ReadingPPO(PPO):
    def loss(self, choice, values, **rest):
        results = ppo_loss(choice, values, **rest)
        return results | {"loss": results["loss"] / (1 + values.std().item())}  # refused


class SpectralDQN(DQN):
    def objective(self, online, target, observations, **batch):
        results = super().objective(online, target, observations, **batch)
        penalty = torch.linalg.svdvals(online(observations)).mean()  # refused
        return results | {"loss": results["loss"] + penalty}


class LateReadingPPO(PPO):
    late = False

    def update(self, index, progress):
        self.late = progress >= 0.5
        super().update(index, progress)

    def loss(self, choice, values, **rest):
        results = ppo_loss(choice, values, **rest)
        scale = values.std().item() if self.late else 1  # refused
        return results | {"loss": results["loss"] * scale}


class Branching(Plain):
    def forward(self, observations):
        if observations.isnan().any():  # refused
            raise ValueError("an observation is NaN")
        return super().forward(observations)


def refused_location(cls):
    lines, first = inspect.getsourcelines(cls)
    return f"({__file__}:{first + ['# refused' in line for line in lines].index(True)})"


@pytest.mark.parametrize(
    ("algorithm", "network", "steps"),
    [
        (ReadingPPO, Plain, 1),
        (SpectralDQN, Plain, 1),
        (LateReadingPPO, Plain, 1),
        (PPO, Branching, 2),
    ],
)
def test_a_refused_step_trains_in_torch_with_a_note(train, algorithm, network, steps):
    mixed, _ = trained_as_in_torch(train, algorithm, network=network)
    location = refused_location(algorithm if network is Plain else network)
    assert len(mixed.in_torch) == steps
    for step in mixed.in_torch:
        note = f"the {step} step runs in torch.*{re.escape(location)}"
        assert any(re.match(note, notice) for notice in mixed.notices), mixed.notices
