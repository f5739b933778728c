"""Scores a saved run on the first episode of each of many new envs. It does not change the run.

examples:
  python -m runner eval outputs/DAY/TIME
  python -m runner eval outputs/DAY/TIME eval.episodes=1024 seed=7 eval.greedy=true
  python -m runner eval outputs/DAY/TIME/checkpoints/best.safetensors
  python -m runner eval outputs/DAY/TIME env=gym env.id=CartPole-v1
"""

import json
from collections.abc import Sequence
from dataclasses import asdict

from runner.api import evaluate
from runner.cli.parser import Parser, add_allow_import, add_overrides, add_run


def main(words: Sequence[str]) -> int:
    parser = Parser("eval", __doc__)
    add_run(parser)
    add_overrides(
        parser,
        "eval.*, env and its keys, seed, device, backend, threads or instruction_set",
    )
    parser.add_argument("--json", action="store_true", help="print the score as JSON")
    add_allow_import(parser, "the policy or env")
    arguments = parser.parse(words)
    score = evaluate(arguments.run, *arguments.overrides, allow_import=arguments.allow_import)
    if arguments.json:
        print(json.dumps(asdict(score)))
    else:
        print(f"return {score}; an episode lasts {score.mean_length:,.0f} steps on average")
        if score.metrics:
            print(f"metrics: {score.metrics_line()}")
    return 0
