"""Plays an env at random. Checks its spaces, values, bounds, seeds and resets, and times it.

examples:
  python -m runner check-env env=gym env.id=my_module:MyEnv-v0
  python -m runner check-env env=cpp env.source=my_env.hpp
"""

import math
from collections.abc import Sequence

from runner.cli.parser import Parser, add_config_dir, add_overrides, count_of
from runner.notices import Notices, ignore_note, progress_lines, say

_STEPS, _SECONDS = 1200, 5.0  # of one game, unless the user gives --steps
_VERDICTS = {True: "ok", False: "FAILED", None: "unknown"}


def main(words: Sequence[str]) -> int:
    parser = Parser("check-env", __doc__)
    add_overrides(parser, "as for training")
    parser.add_argument(
        "--steps",
        metavar="N",
        help=f"of each of 8 envs ({_STEPS}, or as many as fit in {_SECONDS:g} s)",
    )
    add_config_dir(parser)
    arguments = parser.parse(words)
    steps, seconds, notices = _STEPS, _SECONDS, Notices()
    if arguments.steps is not None:
        steps, seconds = count_of("--steps", arguments.steps), math.inf

    from runner.config.compose import compose_first

    composed = compose_first(arguments.overrides, arguments.config_dir, ignore_note)

    from runner.bench.measure import env_steps_per_second
    from runner.devices.cpu import Cores, choose_instruction_set
    from runner.devices.global_state import seeded
    from runner.devices.limits import usable_cores
    from runner.envs.checks import check_env
    from runner.logging.console import short

    config = composed.check(notices).config
    config.env.check(notices)
    threads = usable_cores() if config.threads == "auto" else config.threads
    cores, passed = Cores(threads, choose_instruction_set(config.instruction_set)), True
    findings = check_env(
        config.env, config.seed, steps, cores.pool, seconds, notices, progress_lines()
    )
    with seeded(config.seed):
        for finding in findings:
            say(f"{_VERDICTS[finding.passed]:<8}{finding.topic:<8}{finding.detail}")
            passed &= finding.passed is not False
    if passed:
        rate = short(env_steps_per_second(config.env, cores))
        say(
            f"{'':<8}{'speed':<8}{rate} steps/s, with env.num_envs={config.env.num_envs} "
            f"and threads={cores.threads}"
        )
    return int(not passed)
