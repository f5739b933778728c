"""Times a few throwaway updates on each device, for device=fastest."""

import time
from collections.abc import Callable
from contextlib import closing

from runner.devices.group import Group
from runner.devices.hardware import Hardware
from runner.errors import first_line
from runner.notices import ignore_note
from runner.training.build_parts import build_parts
from runner.training.preflight import Plan

_WARMUP_UPDATES, _TIMED_UPDATES = 2, 3  # the warm-up loads kernels and captures graphs


def seconds_per_update(plan: Plan, hardware: Hardware) -> float:
    parts = build_parts(plan, hardware, Group(), ignore_note)
    times = []
    with closing(parts.envs), parts.backend.running():
        for index in range(_WARMUP_UPDATES + _TIMED_UPDATES):
            start = time.perf_counter()
            parts.algo.update(index, 0)
            hardware.learner.wait()
            times.append(time.perf_counter() - start)
    return min(times[_WARMUP_UPDATES:])


def choose_hardware(plan: Plan, notice: Callable[[str], None]) -> Hardware:
    if len(plan.options) == 1:
        if plan.config.device.name == "fastest":
            notice(f"device=fastest has only {plan.options[0]} to choose from")
        return plan.options[0]
    seconds = {}
    for option in plan.options:
        try:
            seconds[option] = seconds_per_update(plan, option)
        except RuntimeError as error:  # such as a GPU out of memory
            notice(f"device=fastest skips {option}: {first_line(error)}")
    best = min(seconds, key=seconds.__getitem__, default=plan.options[-1])
    times = "; ".join(f"{option}: {1000 * taken:.3g} ms" for option, taken in seconds.items())
    notice(f"device=fastest takes {best} (an update on {times})")
    return best
