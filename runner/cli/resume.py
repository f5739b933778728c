"""Continues a run from its newest valid checkpoint, in its own folder and with its saved config.
Given the folder of a multirun or an experiment, it runs the jobs that are left, and takes
multirun.* and the launcher's keys. Given a sweep's folder, it continues the sweep, and
also takes sweep.* keys.

examples:
  python -m runner resume outputs/DAY/TIME
  python -m runner resume outputs/DAY/TIME total_steps=1e8 threads=4
  python -m runner resume outputs/DAY/TIME sweep.trials=500
  torchrun --nproc-per-node=2 -m runner resume outputs/DAY/TIME
"""

import os
from collections.abc import Sequence
from pathlib import Path

from runner.api import resume, resume_sweep
from runner.cli.parser import Parser, add_allow_import, add_overrides
from runner.notices import Notices
from runner.search.folder import holds_sweep
from runner.storage.run_folder import JOB_LIST


def main(words: Sequence[str]) -> int:
    parser = Parser("resume", __doc__)
    run = "the folder of a run, a multirun or a sweep, or a checkpoint to go back to"
    parser.add_argument("run", metavar="RUN", help=run)
    keys = "total_steps, algo.learning_rate, the hardware, checkpoint.*, eval.*, log.*, stop.*"
    add_overrides(parser, f"{keys} or wandb.*")
    add_allow_import(parser, "the classes or env")
    arguments = parser.parse(words)
    if os.path.lexists((folder := Path(arguments.run).expanduser()) / JOB_LIST):
        return _resume_multirun(folder, arguments.overrides, arguments.allow_import)
    function = resume_sweep if holds_sweep(folder) else resume
    function(arguments.run, *arguments.overrides, allow_import=arguments.allow_import)
    return 0


def _resume_multirun(folder: Path, words: Sequence[str], allow_import: bool) -> int:
    from runner.cli.experiment import conclude
    from runner.cli.multirun import rank
    from runner.launch.multirun import resume_many

    finished = resume_many(folder, words, allow_import, notices := Notices())
    return conclude(finished, notices) if finished.job_list.is_experiment else rank(finished)
