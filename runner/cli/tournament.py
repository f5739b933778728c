"""Plays saved agents against each other, with sides swapped, and prints their scores.

examples:
  python -m runner tournament outputs/DAY/A outputs/DAY/B random
  python -m runner tournament outputs/DAY/TIME/checkpoints/step_* --games 1000
  python -m runner tournament outputs/DAY/A outputs/DAY/B eval.greedy=true --opening 4
"""

import os
from collections.abc import Sequence

from runner.cli.parser import Parser, add_allow_import


def main(words: Sequence[str]) -> int:
    parser = Parser("tournament", __doc__)
    add = parser.add_argument
    text = "a run folder, a checkpoint or `random`; or KEY=VALUE, as for `eval`"
    add("words", nargs="+", metavar="AGENT", help=text)
    add("--games", default=200, metavar="N", help="for each pair (200)")
    add("--opening", default=0, metavar="N", help="start each game with up to N random moves (0)")
    add_allow_import(parser, "the policy or env")
    options = vars(parser.parse(words))
    from runner.agents.tournament import tournament

    given = options.pop("words")
    # A job's folder may have `=` in its name.
    overrides = [word for word in given if "=" in word and not os.path.lexists(word)]
    print(tournament([word for word in given if word not in overrides], *overrides, **options))
    return 0
