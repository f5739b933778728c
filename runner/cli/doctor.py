"""Shows what this machine has, which of its devices work, and what a run would choose."""

import platform
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version

from runner import __version__
from runner.cli.parser import Parser
from runner.notices import say

_PACKAGES = ("torch", "numpy", "hydra-core", "gymnasium", "wandb")


def main(words: Sequence[str]) -> int:
    parser = Parser("doctor", __doc__)
    check = "also train briefly on every working device and pair, and compare with the CPU"
    parser.add_argument("--check", action="store_true", help=check)
    arguments = parser.parse(words)
    for label, text in _facts():
        say(f"{label:<17}{text}")
    if not arguments.check:
        return 0

    from runner.bench.doctor_check import check_machine

    say("\nTraining briefly, and comparing with plain torch on the CPU:")
    failures = 0
    for finding in check_machine():
        failures += not finding.passed
        verdict = "ok" if finding.passed else "FAILED"
        say(f"{verdict:<8}{finding.topic}\n{'':<8}{finding.detail}")
    say(f"\n{failures} failed" if failures else "\nAll passed")
    return int(failures > 0)


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} missing"


def _facts() -> list[tuple[str, str]]:
    from runner.devices.cpu import cpu_name
    from runner.devices.limits import usable_cores, usable_memory
    from runner.devices.machine import describe_devices, this_machine
    from runner.devices.placement import choose
    from runner.extension import native

    machine = this_machine()
    placement = choose(machine, "auto", "auto")
    chosen = f"device={placement.learner} inference_device={placement.actor}"
    chosen += " for a large network, and the CPU for a small one" * (placement.learner != "cpu")
    return [
        ("runner", __version__),
        ("python", f"{platform.python_version()} on {machine.system} {platform.machine()}"),
        ("packages", ", ".join(map(_version, _PACKAGES))),
        ("processor", cpu_name()),
        ("instruction set", ", ".join(native.instruction_sets())),
        ("usable", f"{usable_cores()} cores, {usable_memory() / 1e9:.1f} GB"),
        *describe_devices(machine).items(),
        ("auto chooses", chosen),
    ]
