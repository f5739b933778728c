"""Networks and losses from papers, written in ordinary PyTorch, run on the engine and learn."""

import pytest

FORAGE = "env=forage env.num_envs=8 algo.horizon=16 algo.minibatch_size=256 total_steps=20_000"
MEMORY = "env=memory env.length=5 env.num_envs=128"
PENDULUM = "env=pendulum policy.scaling.kind=running"
DQN = "env=cartpole algo=dqn"
# Each has the evaluation return to reach, and its overrides. Random play scores 4.5 on forage,
# 0.1 on memory, -1230 on pendulum, 22 on cartpole, 0.2 on snake and -499 on acrobot.
NETWORKS = {
    "impala_cnn.ImpalaCNN": (14, f"{FORAGE} algo.learning_rate=0.006"),
    "relational.Relational": (12, f"{FORAGE} env.sight=2 algo.learning_rate=0.01"),
    "forgetful_memory.ForgetfulMemory": (0.8, f"{MEMORY} total_steps=200_000"),
    "simba.SimBa": (-600, f"{PENDULUM} algo.learning_rate=0.004 total_steps=60_000"),
    "soft_moe.SoftMoE": (100, f"{DQN} algo.n_step=8 algo.learning_rate=0.003 total_steps=30_000"),
}
LOSSES = {
    "dual_clip.DualClipPPO": (10, "env=snake algo.epochs=2 total_steps=200_000"),
    "discovered.DiscoveredPO": (-200, "env=acrobot total_steps=150_000"),
    "robust.RobustPO": (-600, "env=pendulum total_steps=150_000"),
    "munchausen.MunchausenDQN": (150, f"{DQN} total_steps=60_000"),
    "conservative.ConservativeSAC": (-600, "env=pendulum algo=sac total_steps=10_000"),
}
IN_TORCH = {"forgetful_memory.ForgetfulMemory"}  # it computes in complex numbers


@pytest.mark.parametrize("name", NETWORKS | LOSSES)
def test_a_papers_method_runs_fused_and_learns(train, name):
    threshold, overrides = (NETWORKS | LOSSES)[name]
    target = f"{'algo' if name in LOSSES else 'policy'}._target_=tests.papers.{name}"
    result = train(*overrides.split(), target, "eval.episodes=32", "seed=1")
    assert result.eval_return >= threshold
    assert result.summary["backend"] == ("mixed" if name in IN_TORCH else "fused")
