import functools
from contextlib import nullcontext

import pytest
import torch

import runner
from runner.algos import ppo
from runner.backends.backend import Backend
from runner.backends.rollout import Rollout
from runner.backends.steps import Collect
from runner.devices.compute import Compute
from runner.devices.global_state import seeded
from runner.devices.hardware import Hardware
from runner.extension import native
from tests.building import CPU, make_envs, random_policy, refuse
from tests.devices import any_device
from tests.storage.folders import SMALL


def test_bf16_learns_with_float32_losses_and_integer_actions(train, monkeypatch):
    seen = {}

    def record(function):
        @functools.wraps(function)
        def recorded(*arguments, **keywords):
            results = function(*arguments, **keywords)
            for name, value in (*enumerate(arguments), *keywords.items(), *results.items()):
                if isinstance(value, torch.Tensor):
                    seen.setdefault(name, set()).add(value.dtype)
            return results

        return recorded

    def note_layer(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            seen.setdefault("layers", set()).add(output.dtype)
            seen.setdefault("weights", set()).add(module.weight.dtype)

    monkeypatch.setattr(ppo, "gae", record(ppo.gae))
    monkeypatch.setattr(ppo.PPO, "loss", staticmethod(record(ppo.ppo_loss)))
    with torch.nn.modules.module.register_module_forward_hook(note_layer):
        result = train("precision=bf16", "backend=torch", "total_steps=70000")
    assert result.eval_return > 0.95
    assert (result.summary["precision"], result.summary["notices"]) == ("bf16", [])
    assert seen.pop("layers") == {torch.bfloat16}
    assert seen.pop("actions") == {torch.int64}
    assert seen.pop("terminated") == seen.pop("truncated") == {torch.bool}
    assert {1, "weights", "loss", "advantages", "old_log_probs", "returns"} < set(seen)
    assert set.union(*seen.values()) == {torch.float32}


@pytest.mark.parametrize("greedy", [False, True])
def test_in_bf16_the_env_gets_the_exact_action_above_256(greedy):
    policy, envs = (
        random_policy(302, 301, 1, 0, scaling="none"),
        make_envs("probe", 500, actions=301),
    )
    with torch.no_grad():  # the logit of the cue, far above the rest
        policy.scaling.offset.zero_()
        policy.network.layers[0].weight.zero_()[:-1, 1:] = 100 * torch.eye(301)
    bf16 = Compute(CPU, "bf16")
    backend = Backend("torch", Hardware(bf16, bf16, 1, native.instruction_sets()[0]), refuse)
    rollout = Rollout.zeros(2, 500, envs.spaces)
    backend.collect(Collect(policy, envs, rollout, greedy))(0)
    assert (rollout.rewards == 1).all()
    assert 299 in rollout.actions  # which bf16 cannot hold


@pytest.fixture(scope="module")
def plain_weights(tmp_path_factory):
    words = ("env=probe", "device=cpu", "total_steps=1", "log.console=quiet", "log.curve=false")
    folder = f"hydra.run.dir={tmp_path_factory.mktemp('plain')}"
    return runner.train(*words, *SMALL, folder).summary["weights_sha256"]


@pytest.mark.parametrize(
    ("option", "notice"),
    [
        ("precision=bf16", "the fused CPU path computes in float32; bf16 needs backend=torch"),
        ("precision=tf32", "cpu computes in float32, and not in tf32: it is for NVIDIA GPUs alone"),
        ("compile=true", "the fused CPU path is not torch code; compile=true needs backend=torch"),
        ("device=fastest backend=fused", "device=fastest has only cpu to choose from"),
    ],
)
def test_an_option_that_has_no_effect_says_so(train, plain_weights, option, notice):
    summary = train(*SMALL, "total_steps=1", *option.split()).summary
    assert (summary["notices"], summary["precision"]) == ([notice], "float32")
    assert summary["weights_sha256"] == plain_weights


@pytest.mark.slow
@pytest.mark.long
def test_compiled_steps_give_the_plain_weights(train, monkeypatch, capsys):
    # Through the whole tracer, forward and backward, without the minute that Inductor's C++ takes.
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    any_device.check_same_weights(train, "backend=torch", "compile=true")
    assert len(graphs) >= 2
    assert "note:" not in capsys.readouterr().err


def test_a_compiler_that_fails_in_the_backward_pass_falls_back_with_a_note(train, monkeypatch):
    def fail(gradient):
        raise RuntimeError("no C++ compiler")

    def compile_badly(function):
        def compiled(*arguments):
            results = function(*arguments)
            if isinstance(results, dict):
                results["loss"].register_hook(fail)
            return results

        return compiled

    monkeypatch.setattr(torch, "compile", compile_badly)
    plain, fallen = (
        train("backend=torch", *SMALL, "total_steps=256", f"compile={on}").summary
        for on in (False, True)
    )
    assert fallen["notices"] == [
        "continuing without torch.compile, which failed: RuntimeError: no C++ compiler"
    ]
    assert fallen["weights_sha256"] == plain["weights_sha256"]


def test_on_cuda_float32_also_covers_cudnn_and_dropout_follows_the_seed(monkeypatch):
    """A CPU generator stands in for the device's."""
    generator, make = torch.Generator(), torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device: make())
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, _: generator.set_state(state))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda device: None)
    convolutions, before, draws = torch.backends.cudnn.conv, generator.get_state(), []
    for seed in (1, 2, 1):
        with seeded(seed), Compute(torch.device("cuda:0")).active():
            assert convolutions.fp32_precision == "ieee"
            draws.append(torch.rand((), generator=generator).item())
    assert draws[0] == draws[2] != draws[1]
    assert convolutions.fp32_precision == "tf32"
    assert torch.equal(generator.get_state(), before)
