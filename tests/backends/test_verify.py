"""An edit to the Python takes effect: its step falls back to torch, and the run says so."""

import functools
import inspect
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace

import pytest
import torch

from runner.algos import copies, dqn, minibatches, noise, noisy, ppo, rewards, sac
from runner.backends.fused import twins, verify
from runner.devices import streams
from runner.envs import actions
from runner.optim import optimiser
from runner.policies import cells, choices, distributions, estimator, layers, policy, scaling, stack
from runner.policies.distributions import Categorical
from runner.policies.policy import Policy
from tests.backends.test_gradient import random_step
from tests.building import make_backend


def edit(monkeypatch, owner, name, change):
    """As if the function's body had been edited: its name stays."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def edited(*arguments, **keywords):
        return change(original, *arguments, **keywords)

    monkeypatch.setattr(owner, name, edited)
    if original is ppo.PPO.loss:
        monkeypatch.setattr(ppo.PPO, "loss", staticmethod(edited))


def penalise_logits(loss, choice, values, **rest):
    results = loss(choice, values, **rest)
    return results | {"loss": results["loss"] + 0.01 * choice.outputs.square().mean()}


def widen_the_clip(loss, *outputs, clip, **rest):
    return loss(*outputs, clip=clip * 1.5, **rest)


def log_one_more_thing(loss, choice, values, **rest):
    return loss(choice, values, **rest) | {"mean_value": values.mean()}


def ignore_truncation(gae, *, final_values, **rest):
    return gae(final_values=0 * final_values, **rest)


def sharpen(forward, *arguments):
    logits, *rest = forward(*arguments)
    return 1.1 * logits, *rest


@pytest.mark.parametrize(
    ("owner", "name", "change", "steps"),
    [
        (ppo, "ppo_loss", penalise_logits, {"gradient"}),
        (ppo, "ppo_loss", widen_the_clip, {"gradient"}),
        (ppo, "ppo_loss", log_one_more_thing, {"gradient"}),
        (ppo, "gae", ignore_truncation, {"gae"}),
        (optimiser, "orthogonalise", lambda original, m: 0.99 * original(m), {"optimise"}),
        (Categorical, "sample", lambda original, self, u: original(self, u * u), {"collect"}),
        (Policy, "forward", sharpen, {"collect", "gradient"}),
    ],
)
@pytest.mark.parametrize("caught_by", ["source", "results"])
def test_an_edited_function_is_run_in_torch(
    train, monkeypatch, capsys, owner, name, change, steps, caught_by
):
    edit(monkeypatch, owner, name, change)
    if caught_by == "results":
        monkeypatch.setattr(verify, "require_unedited", lambda *_: None)
    elif owner is Categorical:
        steps = {"collect", "gradient"}
    summary = train("total_steps=4096", "eval.episodes=0").summary
    assert {step for step, used in summary["backend_by_step"].items() if used == "torch"} == steps
    assert summary["backend"] == "mixed"
    said = capsys.readouterr().err
    assert all(f"the {step} step runs in torch, because" in said for step in steps)


def test_the_digests_are_of_todays_sources():
    modules = (
        ppo,
        minibatches,
        rewards,
        dqn,
        sac,
        noise,
        noisy,
        copies,
        optimiser,
        actions,
        streams,
    )
    modules += (scaling, policy, stack, layers, cells, distributions, choices, estimator)
    names = SimpleNamespace(**{k: v for module in modules for k, v in vars(module).items()})
    sources = {name: inspect.unwrap(attrgetter(name)(names)) for name in twins.DIGESTS}
    assert {name: twins.digest(source) for name, source in sources.items()} == twins.DIGESTS


@pytest.mark.parametrize("cell", [cells.MinGRU, cells.LSTM])
def test_an_edited_cell_is_run_in_torch(train, monkeypatch, cell):
    edit(monkeypatch, cell, "forward", lambda original, *inputs: original(*inputs))
    result = train(f"policy={cell.__name__.lower()}", "total_steps=1", "eval.episodes=0")
    assert result.summary["notices"] == [
        f"the {step} step runs in torch, because {cell.__name__}.forward is not the Python "
        "that its kernel was written from"
        for step in ("collect", "gradient")
    ]


def test_an_edit_too_small_to_measure_is_caught_by_its_source(train, monkeypatch):
    def floor_the_weight(loss, *outputs, entropy_weight, **rest):
        return loss(*outputs, entropy_weight=entropy_weight.clamp(min=0.01), **rest)

    edit(monkeypatch, ppo, "ppo_loss", floor_the_weight)
    assert train("total_steps=1").summary["notices"] == [
        "the gradient step runs in torch, because "
        "ppo_loss is not the Python that its kernel was written from"
    ]


def test_an_edited_loss_is_the_one_that_is_learnt(train, monkeypatch):
    def prefer_to_lose(loss, *outputs, advantages, **rest):
        return loss(*outputs, advantages=-advantages, **rest)

    edit(monkeypatch, ppo, "ppo_loss", prefer_to_lose)
    assert train().eval_return < 0.05


def test_a_loss_or_layer_without_a_kernel_is_named():
    said, step = [], random_step(5, 3, 8, 1, 10)
    backend = make_backend("auto", notice=said.append)
    backend.gradient(replace(step, loss=functools.partial(ppo.ppo_loss)))
    step.policy.network.layers[1] = torch.nn.Softsign()
    backend.gradient(step)
    assert said == [
        "the gradient step runs in torch, because the loss partial has no kernel",
        "the gradient step runs in torch, because the layer Softsign has no kernel",
    ]


@pytest.mark.parametrize(("width", "depth"), [(1, 1), (3, 12), (700, 3)])
def test_the_check_passes_on_odd_networks_and_changes_nothing(instruction_set, width, depth):
    step = random_step(9, 3, width, depth, 10)
    before, state = [p.clone() for p in step.policy.parameters()], torch.get_rng_state()
    backend = make_backend("fused", instruction_set)
    backend.gradient(step)
    assert backend.name == "fused"
    assert all(map(torch.equal, before, step.policy.parameters()))
    assert torch.equal(state, torch.get_rng_state())
