"""Adds a view to a Weights & Biases project, with panels for return, losses, speed and sweeps.

examples:
  python -m runner workspace                                  in your project `runner`
  python -m runner workspace wandb.entity=lab wandb.project=pong
  python -m runner workspace --keys algo.clip,algo.epochs     other axes for the sweep's panel
"""

from collections.abc import Sequence

from runner.cli.parser import Parser, add_overrides
from runner.dashboards.workspace import KEYS, create_workspace
from runner.notices import say


def main(words: Sequence[str]) -> int:
    parser = Parser("workspace", __doc__)
    add = parser.add_argument
    add_overrides(parser, "wandb.project or wandb.entity")
    add("--name", default="runner", help="the view's name (runner)")
    add("--keys", default=",".join(KEYS), metavar="KEY,KEY", help="the sweep panel's axes")
    arguments = parser.parse(words)
    if not all(keys := [key.strip() for key in arguments.keys.split(",")]):
        parser.error("--keys takes config keys with commas between them")
    say(create_workspace(arguments.overrides, arguments.name, keys))
    return 0
