"""`python -m runner bench [matrix | published | games | peers | sweeps | gpu] [overrides]`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from runner.cli.parser import Parser, add_overrides, count_of
from runner.devices.limits import usable_cores
from runner.errors import InputError, unknown
from runner.storage.run_folder import require_writable, write_atomically

_SECTIONS = (
    *("env", "speed", "networks", "fit", "scaling", "own", "envs", "rejax", "sharing"),
    *("tracing", "solve", "memory", "start", "long", "multirun"),
)
_GAMES = "tictactoe,connect4,speaker"
_PEERS = ("stepping", "replay", "races", "landing")
_LONG_PEERS = ("defaults", "mujoco", "minatar")  # these take up to hours, so only on request
_DESCRIPTIONS = {
    "": """\
Measures the speed of this machine's CPU, relative to its peak. Prints tables and writes JSON.
All sections take about twenty minutes on two cores; run nothing else meanwhile.

examples:
  python -m runner bench
  python -m runner bench --only speed --backends fused policy.hidden_size=128
  python -m runner bench --only own,rejax,tracing
  python -m runner bench matrix    train every shipped recipe
  python -m runner bench published train on MuJoCo, MinAtar and Atari
  python -m runner bench games     test self-play against outside players
  python -m runner bench peers     compare with other libraries
  python -m runner bench sweeps    measure a sweep's overhead
  python -m runner bench gpu       compare the fused backend with plain torch on a CUDA GPU""",
    "matrix": "Trains every shipped recipe, and compares it with a random policy.",
    "published": "Trains on MuJoCo, MinAtar and Atari, and shows the published scores beside.",
    "games": "Trains on games for several players, and tests the agents outside runner.",
    "peers": "Compares with Stable-Baselines3, SBX, Rejax, RLtools, EnvPool and cpprb.",
    "sweeps": "Measures a sweep's overhead and memory, and compares its sampler with random.",
    "gpu": "Compares the fused backend with backend=torch on a CUDA GPU.",
}


def _words(kind: str, text: str, choices: Sequence[str]) -> list[str]:
    for word in text.split(","):
        if word not in choices:
            raise unknown(kind, word, choices)
    return list(dict.fromkeys(text.split(",")))


def _parser(kind: str) -> Parser:
    cores = usable_cores()
    doubling = ",".join(str(n) for n in range(1, cores + 1) if n & (n - 1) == 0 or n == cores)
    own = {
        "": [
            ("--only", ",".join(_SECTIONS), "what to measure"),
            ("--backends", "fused,torch", "backends to time"),
            ("--threads", doubling, "thread counts to time"),
            ("--repeats", "5", "runs per row, at most 3 for the slow ones; the best counts"),
            ("--seeds", "10", "seeds to solve"),
        ],
        "matrix": [
            ("--only", "all", "envs, or recipes as ENV/NAME"),
            ("--seeds", "5", "seeds for each"),
        ],
        "published": [
            ("--only", "all", "groups, such as sac, or rows, such as minatar_ppo/breakout"),
            ("--seeds", "5", "seeds for each"),
        ],
        "games": [("--only", _GAMES, "the games"), ("--seeds", "5", "seeds for each")],
        "peers": [
            (
                "--only",
                ",".join(_PEERS),
                f"what to compare; there are also {','.join(_LONG_PEERS)}",
            ),
            ("--seeds", "3", "seeds to train on"),
        ],
        "gpu": [("--seeds", "3", "runs of each row; the median counts")],
        "sweeps": [("--seeds", "8", "searches by each sampler")],
    }
    first_seed = ("--first-seed", "101" if kind == "sweeps" else "1", "the first seed")
    parser = Parser(f"bench {kind}", _DESCRIPTIONS[kind])
    if kind in ("", "matrix", "published", "games", "gpu"):
        add_overrides(parser, "as for training")
    for option, default, meaning in (*own[kind], first_seed):
        metavar = "A,B" if option in ("--only", "--backends", "--threads") else "N"
        parser.add_argument(option, default=default, metavar=metavar, help=f"{meaning} ({default})")
    meaning = "a new file for the results (under outputs/bench/)"
    parser.add_argument("--json", type=Path, metavar="FILE", help=meaning)
    return parser


def _refuse(overrides: Sequence[str], **options: str) -> None:
    for key, option in options.items():
        if any(word.startswith(f"{key}=") for word in overrides):
            raise InputError(f"bench sets {key} itself. Use {option}.")


def _suite(arguments: Namespace, seeds: range) -> dict[str, Any]:
    _refuse(arguments.overrides, threads="--threads", seed="--first-seed", backend="--backends")
    sections = _words("section", arguments.only, _SECTIONS)
    threads = [count_of("--threads", n) for n in arguments.threads.split(",")]
    backends = _words("backend", arguments.backends, ("fused", "torch"))
    repeats = count_of("--repeats", arguments.repeats)
    from runner.bench.suite import Suite

    return Suite(arguments.overrides, threads, backends, repeats, seeds).run(sections)


def _matrix(arguments: Namespace, seeds: range) -> dict[str, Any]:
    _refuse(arguments.overrides, env="--only", algo="--only", recipe="--only", seed="--first-seed")
    from runner.bench.matrix import measure_matrix, shipped_recipes

    known = {name: {"all", name, name.partition("/")[0]} for name in shipped_recipes()}
    wanted = _words("env or recipe", arguments.only, sorted(set().union(*known.values())))
    names = [name for name, words in known.items() if words.intersection(wanted)]
    return measure_matrix(names, arguments.overrides, seeds)


def _published(arguments: Namespace, seeds: range) -> dict[str, Any]:
    _refuse(arguments.overrides, env="--only", algo="--only", seed="--first-seed")
    if "eval.episodes=0" in arguments.overrides:
        raise InputError("bench published needs eval.episodes above 0 to score each run.")
    from runner.bench.published import BENCHMARKS, measure_published

    known = sorted(set().union(*(each.names for each in BENCHMARKS)))
    wanted = _words("benchmark", arguments.only, known)
    chosen = [each for each in BENCHMARKS if each.names.intersection(wanted)]
    return measure_published(chosen, arguments.overrides, seeds)


def _measure(kind: str, arguments: Namespace, seeds: range) -> dict[str, Any]:
    if kind == "published":
        return _published(arguments, seeds)
    if kind == "games":
        _refuse(arguments.overrides, env="--only", seed="--first-seed")
        from runner.bench.games import GAMES, measure_games

        return measure_games(_words("game", arguments.only, [*GAMES]), arguments.overrides, seeds)
    if kind == "peers":
        from runner.bench.peers.compare import measure_peers

        return measure_peers(_words("section", arguments.only, _PEERS + _LONG_PEERS), seeds)
    if kind == "sweeps":
        from runner.bench.sweeps import measure_sweeps

        return measure_sweeps(seeds)
    if kind == "gpu":
        _refuse(arguments.overrides, seed="--first-seed", device="CUDA_VISIBLE_DEVICES")
        from runner.bench.gpu import measure_gpu

        return measure_gpu(arguments.overrides, seeds)
    return _matrix(arguments, seeds) if kind == "matrix" else _suite(arguments, seeds)


def main(words: Sequence[str]) -> int:
    kind = words[0] if words and words[0].isalpha() else ""
    if kind not in _DESCRIPTIONS:
        raise unknown("bench", kind, filter(None, _DESCRIPTIONS))
    arguments = _parser(kind).parse(words[bool(kind) :])
    first_seed = count_of("--first-seed", arguments.first_seed, least=0)
    seeds = range(first_seed, first_seed + count_of("--seeds", arguments.seeds))
    path = arguments.json or Path(f"outputs/bench/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json")
    if path.exists():
        raise InputError(f"{path} exists. Give a new file to --json.")
    require_writable(path.parent, "Give another file to --json.")

    result = _measure(kind, arguments, seeds)
    from runner.bench.tables import show

    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(result, indent=2).encode() + b"\n")
    show(result)
    print(f"\nJSON: {path}")
    return 0
