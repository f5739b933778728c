"""Sends saved runs to Weights & Biases. For a run that is already there, it sends what is missing.

examples:
  python -m runner upload outputs/DAY/TIME                    a run, or all of a multirun or a sweep
  python -m runner upload outputs/DAY wandb.project=pong      every run below a folder
  python -m runner upload RUN wandb.video=true wandb.checkpoint=true
"""

import os
from collections.abc import Sequence
from pathlib import Path

from runner.cli.parser import Parser, add_allow_import
from runner.notices import Notices, say


def main(words: Sequence[str]) -> int:
    parser = Parser("upload", __doc__)
    add = parser.add_argument
    add("words", nargs="+", metavar="RUN", help="folders, and any changes as wandb.KEY=VALUE")
    add_allow_import(parser, "the video's policy or env")
    arguments = parser.parse(words)
    changes = [w for w in arguments.words if "=" in w and not os.path.isdir(w)]  # noqa: PTH112
    if not (paths := [Path(w).expanduser() for w in arguments.words if w not in changes]):
        parser.error("give the folder of a run")

    from runner.dashboards.upload import upload

    for folder, address in upload(paths, changes, arguments.allow_import, Notices()):
        say(f"{folder}: {address}")
    return 0
