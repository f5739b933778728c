"""Continues a run from its newest valid checkpoint, in its own folder and with its saved config.
Given a sweep's folder, it continues the sweep, and also takes sweep.* keys.

examples:
  python -m runner resume outputs/DAY/TIME
  python -m runner resume outputs/DAY/TIME total_steps=1e8 threads=4
  python -m runner resume outputs/DAY/TIME sweep.trials=500
  torchrun --nproc-per-node=2 -m runner resume outputs/DAY/TIME
"""

from collections.abc import Sequence
from pathlib import Path

from runner.api import resume, resume_sweep
from runner.cli.parser import Parser, add_allow_import, add_overrides
from runner.search.folder import holds_sweep


def main(words: Sequence[str]) -> int:
    parser = Parser("resume", __doc__)
    run = "a run's or a sweep's folder, or a checkpoint to go back to"
    parser.add_argument("run", metavar="RUN", help=run)
    keys = "total_steps, algo.learning_rate, the hardware, checkpoint.*, eval.*, log.*, stop.*"
    add_overrides(parser, f"{keys} or wandb.*")
    add_allow_import(parser, "the classes or env")
    arguments = parser.parse(words)
    function = resume_sweep if holds_sweep(Path(arguments.run).expanduser()) else resume
    function(arguments.run, *arguments.overrides, allow_import=arguments.allow_import)
    return 0
