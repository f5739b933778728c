"""Compares a user's actor and critic on CartPole with Rejax's PPO, at equal networks and batch."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import asdict

from runner.bench.measure import Row, interleaved, process_pool, speed_of
from runner.bench.rejax_worker import Workload, time_rejax
from runner.errors import first_line

# These are Rejax's own defaults for PPO, and so are the settings below.
WORKLOAD = Workload(num_envs=64, horizon=64, minibatch_size=256, epochs=8, total_steps=131_072)
_OVERRIDES = (
    "env=cartpole recipe=none policy._target_=runner.bench.user_code.ActorCritic "
    "env.num_envs={num_envs} algo.horizon={horizon} algo.minibatch_size={minibatch_size} "
    "algo.epochs={epochs} total_steps={total_steps} "
    "policy.scaling.kind=none algo.optimiser.name=adam algo.optimiser.max_gradient_norm=null "
    "algo.learning_rate=3e-4 algo.schedule=constant algo.value_clip=0.2 algo.value_weight=0.5 "
    "algo.entropy_weight=0.01"
)


def measure_rejax(run: Callable[[Sequence[str]], Row], repeats: int) -> Row:
    """`run` trains with the given overrides, and returns the summary."""
    words = _OVERRIDES.format(**asdict(WORKLOAD)).split()
    left_out = None
    if not importlib.util.find_spec("rejax"):
        left_out = "it is not installed (pip install rejax gymnax==0.0.9)"

    # One process serves every turn, so Rejax compiles once. It sleeps while ours trains.
    with process_pool(1) as process:

        def theirs() -> Row:
            nonlocal left_out
            try:
                return {} if left_out else process.submit(time_rejax, WORKLOAD).result()
            except Exception as error:  # another library's failure must not lose our figures
                left_out = f"it failed: {first_line(error)}"
                return {}

        runs = interleaved({"rejax": theirs, "runner": lambda: run(words)}, repeats)

    ours = speed_of(runs["runner"])
    rejax = None if left_out else speed_of(runs["rejax"])
    return {
        "workload": asdict(WORKLOAD),
        "overrides": " ".join(words),
        "runner": ours,
        "rejax": rejax,
        "left_out": left_out,
        "over_rejax": ours["steps_per_second"] / rejax["steps_per_second"] if rejax else None,
    }
