"""Tiny training runs with a user's network, for tests that compare the engine with torch."""

from types import SimpleNamespace

import torch
from torch import nn

from runner.algos.dqn import DQN
from runner.algos.ppo import PPO
from runner.algos.sac import SAC

STEPS_PER_UPDATE = 256
OFF_POLICY = ("algo.learning_starts=64", "algo.updates_per_step=0.01", "algo.capacity=2048")
RECIPES = {
    PPO: ("env=cartpole", "algo=ppo", "algo.epochs=2"),
    DQN: ("env=cartpole", "algo=dqn", *OFF_POLICY),
    SAC: ("env=pendulum", "algo=sac", *OFF_POLICY),
}


class Plain(nn.Module):
    gain = 1.0

    def __init__(self, config, spaces):
        super().__init__()
        self.encoder = nn.Linear(spaces.observations.size, 16)
        self.block = nn.Tanh()
        self.head = nn.Linear(16, spaces.actions.outputs + 1)
        self.decoder = nn.Linear(16, 2)  # only an extra output reaches it

    def forward(self, observations):
        hidden = self.block(self.gain * self.encoder(observations))
        outputs = self.head(hidden)
        return outputs[..., :-1], outputs[..., -1], {"decoded": self.decoder(hidden)}


def observed(start, callback=None):
    """Calls `start(callback)`, and returns the run's records, notices and final weights."""
    run = SimpleNamespace(records=[])

    def keep(record, policy):
        run.records.append(record)
        run.weights = {name: x.clone() for name, x in policy.network.state_dict().items()}
        return callback and callback(record, policy)

    run.result = start(keep)
    run.notices, backends = run.result.summary["notices"], run.result.summary["backend_by_step"]
    run.in_torch = [step for step, backend in backends.items() if backend != "fused"]
    return run


def trained(train, algorithm, *overrides, network=Plain, callback=None):
    """Trains for four small updates, and logs each."""
    words = (
        *next(recipe for base, recipe in RECIPES.items() if issubclass(algorithm, base)),
        f"algo._target_={algorithm.__module__}.{algorithm.__name__}",
        f"policy._target_={network.__module__}.{network.__name__}",
        "env.num_envs=64",
        "algo.horizon=4",
        "algo.minibatch_size=256",
        "algo.optimiser.name=adam",
        "algo.optimiser.epsilon=1e-4",  # or Adam would magnify the rounding of a small gradient
        "eval.episodes=0",
        f"log.interval={STEPS_PER_UPDATE}",
        f"total_steps={4 * STEPS_PER_UPDATE}",
    )
    return observed(lambda keep: train(*words, *overrides, callback=keep), callback)


def trained_as_in_torch(train, algorithm, **options):
    """Trains on the engine and in torch, asserts equal weights, and returns both runs."""
    runs = [trained(train, algorithm, f"backend={name}", **options) for name in ("auto", "torch")]
    torch.testing.assert_close(runs[0].weights, runs[1].weights, atol=1e-4, rtol=0)
    return runs
