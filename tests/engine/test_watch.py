"""Python values that change during training, and code that changes Python's state."""

import collections
import itertools
import math
import os
import random
import sys
from math import cos
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from torch import nn

from runner.algos.dqn import DQN
from runner.algos.ppo import PPO, ppo_loss
from runner.engine.refusal import UnsupportedError, is_library
from tests.engine.running import OnEngine
from tests.engine.training import Plain, trained, trained_as_in_torch

ROWS = torch.linspace(-2, 2, 24).view(8, 3)
WEIGHT = 0.0


def follow(function, change, values, code=None):
    """Checks the engine against torch after each change, and returns how many records it made."""
    change(values[0])
    engine = OnEngine(function, ROWS, code, threads=1)
    for value in values:
        change(value)
        torch.testing.assert_close(engine(), function(ROWS), msg=f"it differs at {value}")
    return engine.records


def in_attribute():
    box = SimpleNamespace(weight=0)
    return lambda x: x * box.weight, lambda value: setattr(box, "weight", value)


def in_class():
    class Scale:
        weight = 0

        def __call__(self, x):
            return x * self.weight

    return Scale(), lambda value: setattr(Scale, "weight", value)


def in_closure():
    weight = 0

    def change(value):
        nonlocal weight
        weight = value

    return lambda x: x * weight, change


def in_global():
    return lambda x: x * WEIGHT, lambda value: setattr(sys.modules[__name__], "WEIGHT", value)


def in_dict():
    weights = {"losses": {"kl": 0}}
    return lambda x: x * weights["losses"]["kl"], lambda value: weights["losses"].update(kl=value)


def in_list():
    weights = [1, 0]
    return lambda x: x * weights[1], lambda value: weights.__setitem__(1, value)


def in_replaced_tensor():
    box = SimpleNamespace()
    return lambda x: x * box.weight, lambda value: setattr(box, "weight", torch.full((3,), value))


def in_user_dict():
    weights = collections.UserDict(kl=0)
    return lambda x: x * weights["kl"], lambda value: weights.update(kl=value)


@pytest.mark.parametrize(
    "holder",
    [in_attribute, in_class, in_closure, in_global, in_dict, in_list, in_replaced_tensor],
)
def test_a_changed_value_takes_effect_at_once_and_is_recorded_once_more(holder):
    assert follow(*holder(), [0.5, 0.25, -3.0, 0.0, 0.5]) <= 2


def in_omegaconf():
    weights = OmegaConf.create({"kl": 0})
    return lambda x: x * weights.kl, lambda value: setattr(weights, "kl", value)


def in_array():
    weights = np.zeros(2)
    return lambda x: x * float(weights[0]), weights.fill


def in_torch_layer():
    layer = nn.LeakyReLU()
    return layer, lambda value: setattr(layer, "negative_slope", value)


@pytest.mark.parametrize("holder", [in_user_dict, in_omegaconf, in_array, in_torch_layer])
def test_a_changed_value_within_a_librarys_object_takes_effect_at_once(holder):
    assert follow(*holder(), [0.5, 0.25, -3.0]) > 1


def follow_schedule(schedule, steps):
    clock = SimpleNamespace(step=0)
    return follow(
        lambda x: x * schedule(clock.step), lambda step: setattr(clock, "step", step), range(steps)
    )


SCHEDULES = {
    "linear": lambda step: 1 - step / 30,
    "exponential": lambda step: 0.9**step,
    "math.cos": lambda step: (1 + math.cos(math.pi * step / 30)) / 2,
    "np.clip": lambda step: np.clip(step / 10, 0, 1),
    "warm-up": lambda step: min(1.0, step / 10),
    "imported cos": lambda step: cos(step / 10),
    "float": lambda step: float(step) / 30,
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_number_on_a_schedule_costs_no_new_record(name):
    assert follow_schedule(SCHEDULES[name], 14) <= 3


BRANCHES = {
    "halfway": lambda step: 2.0 if step >= 3 else 0.0,
    "alternating": lambda step: 2.0 if step % 2 else 0.5,
    "list index": lambda step: [0.1, 0.5, 2.0][step % 3],
    "in a tuple": lambda step: 2.0 if step in (2, 4) else 0.5,
    "in a set": lambda step: 2.0 if step in {2, 4} else 0.5,
    "dict key": lambda step: {2: 3.0, 4: 5.0}.get(step, 0.5),
    "isinstance": lambda step: step if isinstance(step, int | float) else -1.0,
    "milestones passed": lambda step: 0.5 ** ((step > 1) + (step > 3)),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_on_a_changing_number_is_followed(name):
    assert follow_schedule(BRANCHES[name], 5) > 1


def test_a_dropout_rate_on_a_schedule_costs_no_new_record():
    dropout = nn.Dropout(0.5)
    engine = OnEngine(dropout, torch.ones(512, 4))
    for dropout.p in (0.4, 0.3, 0.2, 0.1):
        assert (engine() == 0).float().mean() == pytest.approx(dropout.p, abs=0.04)
    assert engine.records <= 2


def test_an_attribute_that_appears_later_takes_effect_at_once():
    box = SimpleNamespace()

    def change(value):
        if value:
            box.weight = value

    assert follow(lambda x: x * getattr(box, "weight", 1.0), change, [None, 3.0]) == 2


def test_a_replaced_layer_takes_effect_at_once():
    network = nn.Sequential(nn.ReLU())
    assert follow(network, lambda layer: network.__setitem__(0, layer), [nn.ReLU(), nn.Tanh()]) == 2


def counts(state, x):
    state.calls += 1
    return x


def appends(state, x):
    state.history.append(x.mean())
    return x


def tallies(state, x):
    state.tally["calls"] += 1
    return x


def keeps(state, x):
    state.latest = x.mean()
    return x


@pytest.mark.parametrize("function", [counts, appends, tallies, keeps])
def test_code_that_changes_python_state_is_refused_and_the_state_is_restored(function):
    def fresh():
        return SimpleNamespace(calls=0, history=[], tally=collections.Counter(others=2))

    state = fresh()
    with pytest.raises(UnsupportedError, match="Python's state"):
        OnEngine(lambda x: function(state, x), ROWS)
    assert state == fresh()


DRAWS = {
    "random.Random": (lambda: random.Random(0), lambda source: source.random()),
    "np.random.Generator": (lambda: np.random.default_rng(0), lambda source: source.random()),
    "itertools.count": (itertools.count, next),
    "rarely changing iterator": (lambda: itertools.cycle([1.0] * 9 + [0.0]), next),
}


def test_a_rare_branch_on_a_global_generator_is_refused():
    with pytest.raises(UnsupportedError, match="draws from a generator"):
        OnEngine(lambda x: x * (random.random() < 2), ROWS)
    with pytest.raises(UnsupportedError, match="draws from a generator"):
        OnEngine(lambda x: x * (np.random.rand() < 2), ROWS)


@pytest.mark.parametrize("name", DRAWS)
def test_code_that_draws_in_python_is_refused_and_its_generator_is_restored(name):
    make, draw = DRAWS[name]
    source = make()
    with pytest.raises(UnsupportedError):
        OnEngine(lambda x: x * draw(source), ROWS)
    assert draw(source) == draw(make())


class ScheduledPPO(PPO):
    """Has a weight on a cosine, a term that starts halfway, and a layer that is unfrozen later."""

    angle, late = 0.0, False

    def update(self, index, progress):
        self.angle, self.late = math.pi * progress, progress >= 0.5
        self.policy.network.encoder.requires_grad_(index > 0)
        super().update(index, progress)

    def loss(self, choice, values, **rest):
        results = ppo_loss(choice, values, **rest)
        results["loss"] = results["loss"] + math.cos(self.angle) * (values - 1).square().mean()
        if self.late:
            results["late"] = choice.outputs.square().mean()
            results["loss"] = results["loss"] + results["late"]
        return results


class ScheduledDQN(DQN):
    weight = 0.0

    def update(self, index, progress):
        self.weight = 2 * progress
        super().update(index, progress)

    def objective(self, online, target, observations, **batch):
        results = super().objective(online, target, observations, **batch)
        penalty = self.weight * online(observations).logsumexp(1).mean()
        late = {"late": penalty} if self.weight >= 1 else {}
        return results | {"loss": results["loss"] + penalty} | late


@pytest.mark.parametrize("algorithm", [ScheduledPPO, ScheduledDQN])
def test_changes_in_an_overridden_update_train_as_in_torch(train, algorithm):
    fused, plain = trained_as_in_torch(train, algorithm)
    assert fused.in_torch == []
    late = [[record.get("late") for record in run.records] for run in (fused, plain)]
    assert late[0][:2] == [None, None]
    assert late[0][2:] == pytest.approx(late[1][2:], abs=1e-4)


def sharpen(record, policy):
    policy.network.gain *= 1.5


def freeze(record, policy):
    policy.network.encoder.requires_grad_(False)


@pytest.mark.parametrize("callback", [sharpen, freeze])
def test_changes_in_a_callback_train_as_in_torch(train, callback):
    fused, _ = trained_as_in_torch(train, PPO, callback=callback)
    assert fused.in_torch == []


class Normalised(Plain):
    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.block = nn.BatchNorm1d(16)


class FreezingPPO(PPO):
    def fit(self, index, progress):
        self.policy.train()
        if progress >= 0.5:
            self.policy.network.block.eval()
        super().fit(index, progress)


def test_a_batch_norm_that_is_put_into_eval_mode_stops_counting(train, backend):
    run = trained(train, FreezingPPO, f"backend={backend}", network=Normalised)
    assert run.weights["block.num_batches_tracked"] == 4  # two updates of two minibatches


class UnwatchablePPO(PPO):
    def loss(self, choice, values, **rest):
        results = ppo_loss(choice, values, **rest)
        return results | {"loss": results["loss"] * float(os.getenv("LOSS_WEIGHT"))}


def test_a_change_that_cannot_be_watched_is_reported_by_the_end(train, monkeypatch):
    monkeypatch.setenv("LOSS_WEIGHT", "1")
    run = trained(train, UnwatchablePPO, callback=lambda *_: monkeypatch.setenv("LOSS_WEIGHT", "2"))
    assert run.in_torch == ["gradient"]
    assert any("Warning: recent updates missed" in notice for notice in run.notices)


def test_a_gradient_hook_that_is_added_later_takes_effect_or_is_reported(train):
    weights = []

    def mask_gradient(record, policy):
        policy.network.encoder.weight.register_hook(torch.zeros_like)
        weights.append(policy.network.encoder.weight.clone())

    run = trained(train, PPO, "algo.optimiser.beta1=0", callback=mask_gradient)
    warned = any("Warning: recent updates missed" in notice for notice in run.notices)
    assert warned or torch.equal(weights[0], weights[-1])


def test_recording_again_keeps_code_that_has_not_changed():
    engine = OnEngine(lambda x: x * torch.tensor([1.0, 2.0, 3.0]), ROWS)
    before = engine()
    engine.traced.record_again()
    assert torch.equal(engine(), before)
    assert engine.records == 1


def test_a_number_that_changes_while_its_record_is_unused_is_not_missed():
    box = SimpleNamespace(a=0.0, b=0.0)

    def change(value):
        box.a, box.b = value

    values = [(1.0, 2.0), (1.5, 2.5), (2.0, 3.0), (5.0, None), (5.0, 3.0)]
    follow(lambda x: x * box.a + (0 if box.b is None else box.b), change, values)


def test_a_package_whose_name_starts_with_torch_is_the_users_own():
    folder = Path(torch.__file__).parent
    assert is_library(str(folder / "loss.py"))
    assert not is_library(str(folder.with_name("torch_extras") / "loss.py"))
