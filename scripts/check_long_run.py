#!/usr/bin/env python3
"""Trains for long, and checks that checkpoints cost under 2% and that memory stays flat.

python scripts/check_long_run.py [KEY=VALUE ...]    # by default 200M steps of Breakout
"""

import sys
import tempfile
from pathlib import Path

import psutil

import runner

_MOST_SHARE = 0.02
_MOST_GROWTH = 0.01


def main() -> int:
    process, memory = psutil.Process(), list[int]()
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:  # /tmp may be no disk
        summary = runner.train(
            *("total_steps=2e8", "log.curve=false", *sys.argv[1:], f"hydra.run.dir={folder}"),
            callback=lambda record, policy: memory.append(process.memory_info().rss),
        ).summary
    share = summary["checkpoint_seconds"] / summary["train_seconds"]
    early = memory[len(memory) // 10]
    growth = max(memory[len(memory) // 10 :]) / early - 1
    print(
        f"{summary['checkpoints']} checkpoints took {summary['checkpoint_seconds']:.3f} s: "
        f"{share:.2%} of {summary['train_seconds']:.1f} s of training\n"
        f"memory: {early / 1e6:.1f} MB a tenth of the way, and at most {growth:.2%} more later"
    )
    return int(share >= _MOST_SHARE or growth >= _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
