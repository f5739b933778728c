"""An edit to the Python takes effect: in torch for a hand-written kernel, and else fused."""

import ast
import functools
import inspect
import re
import textwrap
from dataclasses import replace

import pytest
import torch

from runner.algos import ppo
from runner.backends.fused import patterns
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.optim import optimiser
from runner.optim.optimiser import Optimiser
from runner.policies import recurrent
from runner.policies.distributions import Categorical
from runner.policies.policy import Policy
from tests.algos.off_policy import make_algo
from tests.backends.test_gradient import random_step
from tests.building import assert_close, edit, make_backend, make_envs

BRIEF = ("total_steps=1", "eval.episodes=0")


def compiled(source, like):
    """The function that `source` defines, in the module of the function `like`."""
    defined = {}
    exec(source, like.__globals__, defined)
    (function,) = defined.values()
    return function


def source_of(function):
    return textwrap.dedent(inspect.getsource(function))


def steps_in_torch(summary):
    return {step for step, used in summary["backend_by_step"].items() if used == "torch"}


@pytest.mark.parametrize(
    ("owner", "name", "old", "new"),
    [
        (ppo, "gae", "truncated, final_values,", "truncated, 0 * final_values,"),
        (ppo, "gae", "values[1:]", "values[:-1]"),
        (ppo, "gae", "terminated | truncated", "terminated | terminated"),
        (ppo, "gae", "1e-12", "2e-12"),  # too small to measure
        (Optimiser, "step", "first * step_size", "gradient * step_size"),
        (Optimiser, "step", "1e-6", "1.1e-6"),  # too small to measure
        (optimiser, "orthogonalise", "range(5)", "range(6)"),
        (optimiser, "orthogonalise", "1e-7", "2e-7"),  # too small to measure
        (optimiser, "_one_minus_power", "steps *", "(steps + 1) *"),
    ],
)
def test_an_edit_to_a_function_with_a_kernel_moves_its_step_to_torch(
    train, monkeypatch, capsys, owner, name, old, new
):
    original = getattr(owner, name)
    assert source_of(original).count(old) == 1
    monkeypatch.setattr(owner, name, compiled(source_of(original).replace(old, new), original))
    summary, step = train(*BRIEF).summary, "gae" if owner is ppo else "optimise"
    assert (steps_in_torch(summary), summary["backend"]) == ({step}, "mixed")
    (note,) = summary["notices"]
    assert re.fullmatch(
        rf"the {step} step runs in torch, because \S+ differs from the torch code that its "
        "kernel implements",
        note,
    )
    assert note in capsys.readouterr().err


@pytest.mark.parametrize(
    ("owner", "name", "change", "step"),
    [
        (ppo, "gae", lambda gae, rewards, **rest: gae(rewards=2 * rewards, **rest), "gae"),
        (optimiser, "orthogonalise", lambda original, m: 0.99 * original(m), "optimise"),
    ],
)
def test_a_kernel_that_has_the_pattern_but_other_results_is_not_used(
    train, monkeypatch, owner, name, change, step
):
    edit(monkeypatch, owner, name, change)
    monkeypatch.setattr(patterns, "function_pattern", lambda _, kernel: kernel.pattern)
    monkeypatch.setattr(patterns, "optimiser_pattern", lambda _: patterns.OPTIMISER)
    summary = train(*BRIEF).summary
    assert steps_in_torch(summary) == {step}
    assert "differs from its kernel" in summary["notices"][0]


def test_an_edited_gae_is_the_one_that_is_learnt_from(train, monkeypatch):
    edit(monkeypatch, ppo, "gae", lambda gae, *, rewards, **rest: gae(rewards=-rewards, **rest))
    assert train("total_steps=60000", "algo.learning_rate=0.01").eval_return < 0.05


def renamed(function):
    """Returns a copy with other names, no comments or docstring, and another layout."""
    (tree,) = ast.parse(source_of(function)).body
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    variables = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    variables -= {*inspect.signature(function).parameters}
    for name in names:
        name.id = f"my_{name.id}" if name.id in variables else name.id
    tree.name, tree.body = f"my_{tree.name}", tree.body[1:]
    return compiled(ast.unparse(tree), function)


def test_a_renamed_and_reformatted_copy_keeps_its_kernel(train, monkeypatch):
    for owner, name in ((ppo, "gae"), (Optimiser, "step"), (optimiser, "orthogonalise")):
        monkeypatch.setattr(owner, name, renamed(getattr(owner, name)))
    summary = train(*BRIEF).summary
    assert (summary["backend"], summary["notices"]) == ("fused", [])
    assert summary["backend_by_step"]["my_gae"] == "fused"


def test_the_patterns_are_those_of_todays_functions(train, monkeypatch):
    today = {}

    def keep(function_pattern, step, kernel):
        today[patterns.candidate_kernel(step)] = pattern = function_pattern(step, kernel)
        return pattern

    edit(monkeypatch, patterns, "function_pattern", keep)
    train(
        *BRIEF,
        "algo.normalise_rewards=true",
        "algo.priority_alpha=0.5",
        "policy.scaling.kind=running",
    )
    make_algo("rainbow", make_backend("fused", notice=print))
    today["OPTIMISER"] = patterns.optimiser_pattern(Optimiser)
    listed = {name: kernel.pattern for name, kernel in patterns.KERNELS.items()}
    listed["OPTIMISER"] = patterns.OPTIMISER
    new = {name: pattern for name, pattern in today.items() if pattern != listed[name]}
    assert today == listed, f"once the kernels match, put these into patterns.py: {new}"


def penalise_logits(loss, choice, values, **rest):
    results = loss(choice, values, **rest)
    return results | {"loss": results["loss"] + 0.1 * choice.outputs.square().mean()}


def widen_the_clip(loss, *outputs, clip, **rest):
    return loss(*outputs, clip=clip * 1.5, **rest)


def log_one_more_thing(loss, choice, values, **rest):
    return loss(choice, values, **rest) | {"mean_value": values.mean()}


def sharpen(forward, *arguments):
    logits, *rest = forward(*arguments)
    return 1.1 * logits, *rest


def halve(original, *arguments):
    return original(*arguments) / 2


def rollout_and_gradient(backend, kind):
    envs, backend = make_envs("probe", 20), make_backend(backend)
    step = random_step(envs.spaces.observations.size, envs.spaces.actions, 8, 1, 20, 3, kind=kind)
    rollout = Rollout.zeros(3, envs.count, envs.spaces, state_size=step.policy.state_size)
    backend.collect(Collect(step.policy, envs, rollout))(0)
    backend.gradient(replace(step, loss=ppo.ppo_loss))(torch.arange(60).view(3, 20).T.flatten())
    gradient = torch.cat([parameter.grad.flatten() for parameter in step.policy.parameters()])
    results = {"actions": rollout.actions, "log_probs": rollout.log_probs, "gradient": gradient}
    return results | backend.meters.take_means()


@pytest.mark.parametrize(
    ("owner", "name", "change", "changed"),
    [
        (ppo, "ppo_loss", penalise_logits, ["gradient"]),
        (ppo, "ppo_loss", widen_the_clip, ["gradient"]),
        (ppo, "ppo_loss", log_one_more_thing, ["mean_value"]),
        (Categorical, "sample", lambda original, self, u: original(self, u * u), ["actions"]),
        (Categorical, "entropy", halve, ["gradient"]),
        (Policy, "forward", sharpen, ["log_probs", "gradient"]),
        (recurrent.MinGRU, "forward", halve, ["log_probs", "gradient"]),
        (recurrent.LSTM, "forward", halve, ["log_probs", "gradient"]),
    ],
)
def test_an_edit_to_recorded_code_stays_fused_and_takes_effect(
    monkeypatch, owner, name, change, changed
):
    kind = {recurrent.MinGRU: "mingru", recurrent.LSTM: "lstm"}.get(owner, "mlp")
    before = rollout_and_gradient("torch", kind)
    edit(monkeypatch, owner, name, change)
    fused, plain = (rollout_and_gradient(backend, kind) for backend in ("fused", "torch"))
    assert fused.keys() == plain.keys()
    for key in plain:
        assert_close(fused[key], plain[key], floor=0.1)
    for key in changed:
        assert key not in before or (fused[key] - before[key]).abs().max() > 1e-3


def test_an_edited_loss_is_the_one_that_is_learnt(train, monkeypatch):
    def prefer_to_lose(loss, *outputs, advantages, **rest):
        return loss(*outputs, advantages=-advantages, **rest)

    edit(monkeypatch, ppo, "ppo_loss", prefer_to_lose)
    monkeypatch.setattr(ppo.PPO, "loss", staticmethod(ppo.ppo_loss))
    result = train()
    assert result.eval_return < 0.05
    assert result.summary["backend"] == "fused"


def test_a_wrapped_loss_and_a_layer_of_torchs_stay_fused():
    step, backend = random_step(5, 3, 8, 1, 10), make_backend("auto")
    step.policy.network.layers[1] = torch.nn.Softsign()
    backend.gradient(replace(step, loss=functools.partial(ppo.ppo_loss)))
    assert backend.name == "fused"


def test_a_loss_that_cannot_be_recorded_runs_in_torch_and_its_line_is_named():
    def branching(choice, values, **rest):
        return ppo.ppo_loss(choice, values if values.mean().item() > 0 else -values, **rest)

    notes = []
    backend = make_backend("auto", notice=notes.append)
    backend.gradient(replace(random_step(5, 3, 8, 1, 10), loss=branching))(torch.arange(10))
    (note,) = notes
    assert re.match(r"the gradient step runs in torch, because .*test_patterns.py:\d+", note)
    assert "loss" in backend.meters.take_means()


@pytest.mark.parametrize(("width", "depth"), [(1, 1), (3, 12), (700, 3)])
def test_the_check_passes_on_odd_networks_and_changes_nothing(instruction_set, width, depth):
    step = random_step(9, 3, width, depth, 10)
    before, state = [p.clone() for p in step.policy.parameters()], torch.get_rng_state()
    backend = make_backend("fused", instruction_set)
    backend.gradient(step)
    assert backend.name == "fused"
    assert all(map(torch.equal, before, step.policy.parameters()))
    assert torch.equal(state, torch.get_rng_state())
