import torch

from runner.replay import PrioritizedReplay

buffer = PrioritizedReplay(100_000, observation_shape=4, num_envs=8, n_step=3, device="cpu")

for step in range(100):
    observations, next_observations = torch.randn(2, 8, 4)  # a step of each env
    actions, rewards, terminated = torch.randint(2, (8,)), torch.ones(8), torch.rand(8) < 0.1
    buffer.insert(observations, actions, rewards, next_observations, terminated)
    if buffer.can_sample(64):
        buffer.anneal(step / 100)
        batch = buffer.sample(64)
        targets = batch.returns + batch.discounts * batch.next_observations.sum(1)  # your V here
        errors = targets - batch.observations.sum(1)
        loss = (batch.weights * errors.square()).mean()
        buffer.update_priorities(batch.indices, errors)
