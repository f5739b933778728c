"""`python -m runner [overrides]`."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from runner import __version__
from runner.cli import sweep
from runner.cli.parser import Parser, add_config_dir
from runner.config.groups import group_options, sweep_files
from runner.errors import InputError
from runner.notices import Notices, say

_DESCRIPTION = """\
Trains an agent, evaluates it, and leaves a run folder under outputs/.

examples:
  python -m runner                              train PPO on Breakout
  python -m runner env=pendulum                 another env; policy=mingru, another network
  python -m runner env=gym env.id=Acrobot-v1    any Gymnasium env
  python -m runner env=cpp env.source=mine.hpp  your own C++ env
  python -m runner seed=2 total_steps=1e7       change any key
  python -m runner config=RUN/config.yaml       run a saved config again
  python -m runner -m algo.gamma=0.97,0.99      one run for each value
  python -m runner sweep=control env=acrobot    search for a better recipe
  python -m runner wandb=online                 log to Weights & Biases
  python -m runner --cfg job                    show every key and its value"""

_EPILOG = """\
other commands (each has --help):
  experiment FILE          compare arms on several envs and seeds, and write the report
  resume RUN               continue a run, a multirun or a sweep, or train a run for longer
  eval RUN                 score a saved run again
  play RUN                 watch a saved agent, or write a GIF of it
  tournament AGENT...      play saved agents against each other
  export RUN               write a saved policy as ONNX, a torch.export program, or C
  report PATH...           compare runs, or show a sweep, as HTML, PDF, LaTeX, CSV or JSON
  upload RUN...            send saved runs to Weights & Biases
  workspace                add a view with ready panels to a W&B project
  new-env NAME             write a Python or C++ env to start from
  check-env                check that an env keeps its contract, and time it
  bench                    measure speed and memory on this machine
  doctor                   show what this machine has, and check its devices

groups, chosen as GROUP=OPTION:
{groups}

keys that are often changed (docs/config-reference.md has all):
  seed, total_steps        the run's seed, and its length in env steps
  env.num_envs             the number of envs that run in parallel
  policy.hidden_size, policy.num_layers
  algo.learning_rate, algo.gamma, algo.horizon, algo.minibatch_size
  backend, threads         auto, fused or torch; auto or a count
  inference_device         where the policy acts: auto, cpu, gpu, cuda:N or mps
  precision                float32, tf32 or bf16
  eval.episodes            episodes of the final evaluation; 0 skips it
  eval.interval            env steps between evaluations during the run
  stop.at_return, stop.after_seconds
  init_from                a run whose policy this one starts from
  hydra.run.dir            the run folder
  multirun.workers         how many jobs of a multirun run at once
  sweep.trials, sweep.timeout, sweep.workers, sweep.objective (docs/sweeps.md explains all)

A run takes the tuned recipe for its env and algorithm. Your overrides win over the recipe."""


def main(words: Sequence[str]) -> int:
    groups = "\n".join(
        textwrap.fill(
            ", ".join(options), 100, initial_indent=f"  {name:<25}", subsequent_indent=" " * 27
        )
        for name, options in (group_options() | {"sweep": list(sweep_files())}).items()
        if name not in ("recipe", "overlay")
    )
    parser = Parser("", _DESCRIPTION, _EPILOG.format(groups=groups))
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-m", "--multirun", action="store_true", help="run each combination of values"
    )
    mode.add_argument("-c", "--cfg", choices=["job"], help="show the config, and do not train")
    add_config_dir(parser)
    parser.add_argument("--version", action="version", version=f"runner {__version__}")
    arguments = parser.parse(words)

    if sweep.is_asked_for(arguments.overrides):
        return sweep.run(arguments)
    if arguments.multirun:
        from runner.launch.workers import warm_up

        warm_up()  # before this process imports Hydra
    from runner.config.request import MULTIRUN, first_request
    from runner.devices.ranks import launched_ranks
    from runner.launch.job_list import PREFIX, split_words

    notices = Notices(aloud=launched_ranks().leads)
    if arguments.cfg:
        _show_config(arguments.overrides, arguments.config_dir, notices)
        return 0
    settings, overrides = split_words(arguments.overrides, notices)
    overrides = [MULTIRUN, *overrides] if arguments.multirun else overrides
    request = first_request(overrides, arguments.config_dir, notices)
    if request.is_multirun:
        from runner.cli.multirun import rank
        from runner.launch.multirun import run_many

        return rank(run_many(request, settings, notices))
    for name in settings:
        raise InputError(f"{PREFIX}{name} would have no effect. It is for -m.")
    from runner.launch.single_run import run_one

    run_one(request, notices)
    return 0


def _show_config(words: Sequence[str], config_dir: Path | None, notices: Notices) -> None:
    from runner.config.compose import compose_first
    from runner.storage.run_folder import to_yaml

    composed = compose_first(words, config_dir, notices)
    say(f"# recipe: {composed.recipe}\n{to_yaml(composed.check(notices).tree).rstrip()}")
