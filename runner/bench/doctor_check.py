"""`doctor --check`: trains in every way that this machine supports, and compares the results."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from runner.api import load
from runner.backends.gpu import verify
from runner.bench.measure import temporary_run
from runner.devices.gpu.interface import KINDS, find_gpu
from runner.devices.machine import Machine, this_machine
from runner.devices.placement import kind
from runner.envs.checks import Finding
from runner.envs.native import EnvConfig
from runner.errors import first_line
from runner.extension import native

_TASK = ("env=probe", "env.length=2", "env.actions=3", "env.truncate=1", "algo.horizon=8")
# Two updates, so that Adam or Muon cannot magnify a difference in rounding.
_SHORT = (
    "total_steps=1024",
    "algo.minibatch_size=256",
    "algo.optimiser.epsilon=1e-4",
    "policy.scaling.kind=running",
    "eval.episodes=0",
)
_LONG = ("total_steps=30000", "algo.learning_rate=0.01")
# Together these use every GPU kernel but the envs', and replay each kind of CUDA graph.
_GPU_RUNS = (
    "algo=ppo policy=mingru algo.horizon=4 algo.normalise_rewards=true algo.priority_alpha=1",
    "algo=rainbow env.banned=1 env.actions=3 algo.storage=bfloat16",
    "algo=sac env.continuous=1",
    "algo=dqn env=bit_flip env.bits=4 algo.hindsight=future",
)
_GPU_SIZES = "env=probe recipe=none env.num_envs=8 algo.minibatch_size=16 total_steps=96"
_GPU_REPLAY = "algo.horizon=4 algo.learning_starts=0 algo.updates_per_step=0.04 algo.capacity=64"
_GENTLE = "algo.learning_rate=3e-4"
_LEAST_RETURN = 0.9  # of 1; chance is a third
_TOLERANCE = 0.01  # of the distance that the weights move


def _weights(*overrides: str) -> torch.Tensor:
    with temporary_run([*_TASK, *_SHORT, *overrides]) as result:
        parameters = load(result).policy.parameters()
    return torch.cat([weights.detach().flatten() for weights in parameters])


def _setups(machine: Machine) -> Iterator[tuple[list[str], bool]]:
    """Yields overrides, and whether they should reproduce the reference weights."""
    for name in native.instruction_sets():
        yield ["device=cpu", "backend=fused", f"instruction_set={name}"], True
    devices = machine.working()
    for learner in devices:
        for actor in devices:
            if (learner, actor) != ("cpu", "cpu"):
                yield [f"device={learner}", f"inference_device={actor}"], True
    for learner in {kind(name): name for name in reversed(devices)}.values():
        yield [f"device={learner}", "overlap=true"], False
        for precision in ("tf32", "bf16") if kind(learner) == "cuda" else ("bf16",):
            yield [f"device={learner}", "backend=torch", f"precision={precision}"], False


def _check(setup: Sequence[str], reference: tuple[torch.Tensor, float] | None) -> tuple[bool, str]:
    details, passed = [], True
    if reference:
        expected, moved = reference
        gap = float((_weights(_GENTLE, *setup) - expected).norm()) / moved
        passed = gap < _TOLERANCE
        details.append(f"weights differ by {gap:.1e} of their change")
    with temporary_run([*_TASK, *_LONG, *setup]) as result:
        summary = result.summary
    details.append(f"return {summary['eval_return']:.2f} of 1")
    passed &= summary["eval_return"] >= _LEAST_RETURN
    # A step falls back to torch on the CPU only if its kernel failed the run's own check.
    passed &= "backend=fused" not in setup or summary["backend"] == "fused"
    return passed, "; ".join([*details, *summary["notices"]])


def check_machine() -> Iterator[Finding]:
    plain = ("device=cpu", "backend=torch")
    expected = _weights(_GENTLE, *plain)
    moved = float((expected - _weights("algo.learning_rate=0", *plain)).norm())
    machine = this_machine()
    for setup, comparable in _setups(machine):
        reference = (expected, moved) if comparable else None
        yield _finding(" ".join(setup), partial(_check, setup, reference))
    for name in (name for name in machine.working() if kind(name) in KINDS):
        for env in native.env_names():
            yield _finding(f"device={name} env={env}", partial(_check_env, name, env))
        for words in _GPU_RUNS:
            yield _finding(f"device={name} {words}", partial(_check_graphs, name, words))


def _check_env(device: str, name: str) -> tuple[bool, str]:
    verify.envs(EnvConfig(name, 1, {}), find_gpu(torch.device(device)))
    return True, "its kernel plays the CPU's game"


def _check_graphs(device: str, words: str) -> tuple[bool, str]:
    """A run checks its kernels and graphs itself, and is fused only if all pass."""
    sizes = f"{_GPU_SIZES} {'' if 'algo=ppo' in words else _GPU_REPLAY} {words}".split()
    rest = ("policy.scaling.kind=none", "eval.episodes=0", f"inference_device={device}")
    with temporary_run([*sizes, *rest, f"device={device}"]) as result:
        summary = result.summary
    steps = ", ".join(f"{step} {used}" for step, used in summary["backend_by_step"].items())
    return summary["backend"] == "fused", "; ".join([steps, *summary["notices"]])


def _finding(topic: str, check: Callable[[], tuple[bool, str]]) -> Finding:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # its notices go into the finding
            return Finding(topic, *check())
    except Exception as error:  # any failure is a result of the check
        return Finding(topic, False, first_line(error))
