"""How each paper's network or loss is trained, and the evaluation return that it must reach."""

from typing import NamedTuple


class Case(NamedTuple):
    overrides: list[str]
    threshold: float


FORAGE = [
    "env=forage",
    "env.num_envs=8",
    "algo.horizon=16",
    "algo.minibatch_size=256",
    "eval.episodes=64",
]

CASES = {
    "impala_cnn": Case(
        [
            *FORAGE,
            "policy._target_=tests.papers.impala_cnn.ImpalaCNN",
            "algo.learning_rate=0.006",
            "total_steps=26_000",
        ],
        threshold=14,  # random play scores 4.5
    ),
    "relational": Case(
        [
            *FORAGE,
            "env.sight=2",
            "policy._target_=tests.papers.relational.Relational",
            "algo.learning_rate=0.01",
            "total_steps=20_000",
        ],
        threshold=12,  # random play scores 4.5
    ),
    "forgetful_memory": Case(
        [
            "env=memory",
            "env.length=5",
            "env.num_envs=128",
            "policy._target_=tests.papers.forgetful_memory.ForgetfulMemory",
            "total_steps=300_000",
        ],
        threshold=0.8,  # random play scores 0.1
    ),
    "simba": Case(
        [
            "env=pendulum",
            "policy._target_=tests.papers.simba.SimBa",
            "policy.scaling.kind=running",
            "algo.learning_rate=0.004",
            "total_steps=120_000",
        ],
        threshold=-600,  # random play scores -1230
    ),
    "soft_moe": Case(
        [
            "env=cartpole",
            "algo=dqn",
            "policy._target_=tests.papers.soft_moe.SoftMoE",
            "algo.n_step=8",
            "algo.learning_rate=0.003",
            "total_steps=30_000",
            "eval.episodes=64",
        ],
        threshold=100,  # random play scores 22
    ),
    "dual_clip": Case(
        [
            "env=snake",
            "algo._target_=tests.papers.dual_clip.DualClipPPO",
            "algo.epochs=2",
            "total_steps=200_000",
        ],
        threshold=10,  # random play scores 0.2
    ),
    "discovered": Case(
        [
            "env=acrobot",
            "algo._target_=tests.papers.discovered.DiscoveredPO",
            "total_steps=150_000",
        ],
        threshold=-200,  # random play scores -499
    ),
    "robust": Case(
        ["env=pendulum", "algo._target_=tests.papers.robust.RobustPO", "total_steps=150_000"],
        threshold=-600,  # random play scores -1230
    ),
    "munchausen": Case(
        [
            "env=cartpole",
            "algo=dqn",
            "algo._target_=tests.papers.munchausen.MunchausenDQN",
            "total_steps=60_000",
        ],
        threshold=150,  # random play scores 22
    ),
    "conservative": Case(
        [
            "env=pendulum",
            "algo=sac",
            "algo._target_=tests.papers.conservative.ConservativeSAC",
            "total_steps=10_000",
        ],
        threshold=-600,  # random play scores -1230
    ),
}
