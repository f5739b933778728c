"""Runs every arm of an experiment on every env with every seed, and writes the report.
Run it again after changing the file: only the runs that are new or outdated are trained.

examples:
  python -m runner experiment clipping.yaml
  python -m runner experiment clipping.yaml --seeds 2 total_steps=1e4 hydra.sweep.dir=outputs/try
  python -m runner experiment clipping.yaml hydra/launcher=submitit_slurm
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.cli.parser import Parser, add_config_dir, add_overrides, count_of
from runner.notices import Notices

if TYPE_CHECKING:
    from runner.launch.multirun import Finished


def main(words: Sequence[str]) -> int:
    parser = Parser("experiment", __doc__)
    parser.add_argument("file", metavar="FILE", help="a YAML file with arms, envs and seeds")
    add_overrides(parser, "for all the runs; they win over the file's")
    parser.add_argument("--seeds", metavar="N", help="run seeds 1 to N, in place of the file's")
    add_config_dir(parser)
    arguments = parser.parse(words)

    from runner.analysis.settings import check_report_settings
    from runner.config.experiment_file import read_experiment, seeds_from
    from runner.config.yaml_file import placed
    from runner.launch.experiment import run_experiment

    file = read_experiment(Path(arguments.file).expanduser(), notices := Notices())
    with placed(file.source, "report"):
        check_report_settings(file.report, list(file.arms), list(file.envs))
    if arguments.seeds:
        file = replace(file, seeds=seeds_from(count_of("--seeds", arguments.seeds), notices))
    return conclude(
        run_experiment(file, arguments.overrides, arguments.config_dir, notices), notices
    )


def conclude(finished: "Finished", notices: Notices) -> int:
    """Writes the report, and returns the exit status."""
    from runner.analysis.experiment import write_experiment_report
    from runner.cli.multirun import name_unfinished
    from runner.launch.experiment import update_errors

    update_errors(finished.folder)
    status = name_unfinished(finished)
    write_experiment_report(finished.folder, notices)
    return status
