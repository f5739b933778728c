"""Plays an env at random. Checks its spaces, values, bounds, seeds and resets, and times it.

examples:
  python -m runner check-env env=gym env.id=my_module:MyEnv-v0
  python -m runner check-env env=cpp env.source=my_env.hpp
"""

from collections.abc import Sequence

from runner.cli.parser import Parser, add_config_dir, add_overrides, count_of
from runner.notices import Notices, ignore_note, say


def main(words: Sequence[str]) -> int:
    parser = Parser("check-env", __doc__)
    add_overrides(parser, "as for training")
    parser.add_argument("--steps", default="1200", metavar="N", help="of each of 8 envs (1200)")
    add_config_dir(parser)
    arguments = parser.parse(words)
    steps, notices = count_of("--steps", arguments.steps), Notices()

    from runner.config.compose import compose_first

    composed = compose_first(arguments.overrides, arguments.config_dir, ignore_note)

    from runner.bench.measure import env_steps_per_second
    from runner.devices.cpu import Cores
    from runner.envs.checks import check_env
    from runner.logging.console import short
    from runner.training.preflight import hardware_options

    config = composed.check(notices).config
    config.env.check(notices)
    hardware = hardware_options(config, notices)[0]
    cores, passed = Cores(hardware.threads, hardware.instruction_set), True
    for finding in check_env(config.env, config.seed, steps, cores.pool):
        say(f"{'ok' if finding.passed else 'FAILED':<8}{finding.topic:<8}{finding.detail}")
        passed &= finding.passed
    if passed:
        rate = short(env_steps_per_second(config.env, cores))
        say(
            f"{'':<8}{'speed':<8}{rate} steps/s, with env.num_envs={config.env.num_envs} "
            f"and threads={cores.threads}"
        )
    return int(not passed)
