"""`python -m runner bench [overrides]`."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from runner.cli.parser import Parser, count_of
from runner.devices.limits import usable_cores
from runner.errors import InputError, unknown
from runner.runs.folder import require_writable, write_whole

_SECTIONS = ("env", "speed", "networks", "solve", "memory")
_DESCRIPTION = """\
Measures this machine's CPU path beside its own peak of multiply-adds, in a few minutes. Prints
tables and writes JSON. Run nothing else meanwhile.

examples:
  python -m runner bench
  python -m runner bench --only speed --backends fused policy.hidden_size=128"""


def _words(kind: str, text: str, choices: Sequence[str]) -> list[str]:
    for word in text.split(","):
        if word not in choices:
            raise unknown(kind, word, choices)
    return list(dict.fromkeys(text.split(",")))


def main(words: Sequence[str]) -> int:
    cores = usable_cores()
    doubling = ",".join(str(n) for n in range(1, cores + 1) if n & (n - 1) == 0 or n == cores)
    parser = Parser("bench", _DESCRIPTION)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for training")
    for option, default, meaning in (
        ("--only", ",".join(_SECTIONS), "what to measure"),
        ("--backends", "fused,torch", "backends to time"),
        ("--threads", doubling, "thread counts to time"),
        ("--repeats", "5", "runs of each speed row; the best counts"),
        ("--seeds", "10", "seeds to solve"),
        ("--first-seed", "1", "the first of them"),
    ):
        metavar = "A,B" if option in ("--only", "--backends", "--threads") else "N"
        parser.add_argument(option, default=default, metavar=metavar, help=f"{meaning} ({default})")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="a new file (under outputs/bench/)"
    )
    arguments = parser.parse(words)

    sections = _words("section", arguments.only, _SECTIONS)
    first_seed = count_of("--first-seed", arguments.first_seed, least=0)
    settings: dict[str, Any] = {
        "thread_counts": [count_of("--threads", n) for n in arguments.threads.split(",")],
        "backends": _words("backend", arguments.backends, ("fused", "torch")),
        "repeats": count_of("--repeats", arguments.repeats),
        "seeds": range(first_seed, first_seed + count_of("--seeds", arguments.seeds)),
    }
    path = arguments.json or Path(f"outputs/bench/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json")
    if path.exists():
        raise InputError(f"{path} exists. Give a new file to --json.")
    require_writable(path.parent, "Give another file to --json.")

    from runner.bench.suite import Suite
    from runner.bench.tables import show

    suite = Suite(arguments.overrides, **settings)
    result = suite.run(sections, lambda text: print(text, file=sys.stderr, flush=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(result, indent=2).encode() + b"\n")
    show(result)
    print(f"\nJSON: {path}")
    return 0
