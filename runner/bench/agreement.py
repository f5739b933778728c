"""`doctor --check`: every way to train on this machine, beside plain torch on the CPU."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from runner.api import load
from runner.bench.measure import temporary_run
from runner.devices.choose import kind
from runner.devices.machine import Machine, this_machine
from runner.devices.probe import first_line
from runner.extension import native

_TASK = ("env=probe", "env.length=2", "env.actions=3", "env.truncate=1", "algo.horizon=8")
# Two updates, too gentle for Adam or Muon to magnify a difference in rounding.
_SHORT = (
    "total_steps=1024",
    "algo.minibatch_size=256",
    "algo.optimiser.epsilon=1e-4",
    "policy.scaling.kind=running",
    "eval.episodes=0",
)
_LONG = ("total_steps=30000", "algo.learning_rate=0.01")
_GENTLE = "algo.learning_rate=3e-4"
_LEAST_RETURN = 0.9  # of 1; chance is a third
_TOLERANCE = 0.01  # of the distance that the weights move


@dataclass(frozen=True)
class Outcome:
    overrides: str
    passed: bool
    detail: str


def _weights(*overrides: str) -> torch.Tensor:
    with temporary_run([*_TASK, *_SHORT, *overrides]) as result:
        return torch.cat(
            [weights.detach().flatten() for weights in load(result).policy.parameters()]
        )


def _setups(machine: Machine) -> Iterator[tuple[list[str], bool]]:
    """Overrides, and whether they should give the reference's weights within rounding."""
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


def _check(setup: Sequence[str], reference: tuple[torch.Tensor, float] | None) -> Outcome:
    findings, passed = [], True
    if reference:
        expected, moved = reference
        gap = float((_weights(_GENTLE, *setup) - expected).norm()) / moved
        passed = gap < _TOLERANCE
        findings.append(f"weights differ by {gap:.1e} of their change")
    with temporary_run([*_TASK, *_LONG, *setup]) as result:
        summary = result.summary
    findings.append(f"return {summary['eval_return']:.2f} of 1")
    passed &= summary["eval_return"] >= _LEAST_RETURN
    # A step that is in torch on the CPU is there because its kernel failed the run's own check.
    passed &= "backend=fused" not in setup or summary["backend"] == "fused"
    return Outcome(" ".join(setup), passed, "; ".join([*findings, *summary["notices"]]))


def check_machine() -> Iterator[Outcome]:
    plain = ("device=cpu", "backend=torch")
    expected = _weights(_GENTLE, *plain)
    moved = float((expected - _weights("algo.learning_rate=0", *plain)).norm())
    for setup, comparable in _setups(this_machine()):
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # its notices go into the outcome
                outcome = _check(setup, (expected, moved) if comparable else None)
        except Exception as error:  # finding such a fault is the point
            outcome = Outcome(" ".join(setup), False, first_line(error))
        yield outcome
