"""`bench --only own`: times the networks and the loss of user_code.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from runner.bench import user_code
from runner.bench.measure import Row, config_of, interleaved, ratio, speed_of
from runner.training.build_policy import build_policy
from runner.training.run_config import RunConfig


@dataclass(frozen=True)
class Case:
    overrides: str
    steps: int  # enough for a steady rate
    built_in: str | None = None  # the case that does the same work without user code


_BREAKOUT = "env=breakout recipe=breakout/starting"
_MLP = f"{_BREAKOUT} policy.hidden_size=64"
# With the batch and the epochs of `recipe=breakout/starting`.
_MAZE = (
    "env=maze env.sight=5 env.num_envs=1024 algo.horizon=32 algo.minibatch_size=4096 algo.epochs=1"
)
_POLICY, _ALGO = (f"{group}._target_={user_code.__name__}" for group in ("policy", "algo"))
_BUILT_IN = "built-in MLP 64x2 and PPO"
CASES = {
    _BUILT_IN: Case(_MLP, 2_000_000),
    "own MLP 64x2": Case(f"{_BREAKOUT} {_POLICY}.SequentialMLP", 2_000_000, _BUILT_IN),
    "own loss term": Case(f"{_MLP} {_ALGO}.LogitPenaltyPPO", 2_000_000, _BUILT_IN),
    "own residual 128": Case(f"{_BREAKOUT} {_POLICY}.Residual", 500_000),
    "own CNN 16x2": Case(f"{_MAZE} {_POLICY}.SmallCNN", 250_000),
}


def operations_per_step(config: RunConfig) -> float:
    """Counts PPO's FLOPs per env step: a forward pass to act, then both passes in each epoch."""
    spaces = config.env.spaces
    network = build_policy(config, spaces).network
    with torch.enable_grad(), FlopCounterMode(display=False) as counter:
        logits, values = network(torch.zeros(1, spaces.observations.size))
        forward = counter.get_total_flops()
        (logits.sum() + values.sum()).backward()
    return float(forward + config.algo.config.epochs * counter.get_total_flops())


def measure_own(run: Callable[[Sequence[str]], Row], repeats: int) -> list[Row]:
    """`run` trains with the given overrides, and returns the summary."""
    words = {
        name: [*case.overrides.split(), f"total_steps={case.steps}"] for name, case in CASES.items()
    }
    summaries = interleaved({name: partial(run, words[name]) for name in CASES}, repeats)
    speeds = {name: speed_of(summaries[name]) for name in CASES}
    rows = []
    for name, case in CASES.items():
        rate = speeds[name]["steps_per_second"]
        operations = operations_per_step(config_of(*words[name]))
        built_in = speeds[case.built_in]["steps_per_second"] if case.built_in else None
        rows.append(
            {
                "run": name,
                "overrides": " ".join(words[name]),
                **speeds[name],
                "operations_per_step": operations,
                "operations_per_second": rate * operations,
                "over_built_in": ratio(rate, built_in),
            }
        )
    return rows
