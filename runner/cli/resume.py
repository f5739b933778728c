"""`python -m runner resume RUN [overrides]`."""

from collections.abc import Sequence
from pathlib import Path

from runner.api import resume, resume_sweep
from runner.cli.parser import Parser, add_allow_import
from runner.search.folder import holds_sweep

_DESCRIPTION = """\
Goes on with a run in its own folder, by its saved config, from its newest sound checkpoint.
Given a sweep's folder, it goes on with the sweep, and takes sweep.* too.

examples:
  python -m runner resume outputs/DAY/TIME
  python -m runner resume outputs/DAY/TIME total_steps=1e8 threads=4
  python -m runner resume outputs/DAY/TIME sweep.trials=500
  torchrun --nproc-per-node=2 -m runner resume outputs/DAY/TIME"""


def main(words: Sequence[str]) -> int:
    parser = Parser("resume", _DESCRIPTION)
    parser.add_argument(
        "run", metavar="RUN", help="a run's or a sweep's folder, or a checkpoint to go back to"
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="KEY=VALUE",
        help="total_steps, algo.learning_rate, the hardware, "
        "checkpoint.*, eval.*, log.*, stop.* or wandb.*",
    )
    add_allow_import(parser, "the classes or env")
    arguments = parser.parse(words)
    go_on = resume_sweep if holds_sweep(Path(arguments.run).expanduser()) else resume
    go_on(arguments.run, *arguments.overrides, allow_import=arguments.allow_import)
    return 0
