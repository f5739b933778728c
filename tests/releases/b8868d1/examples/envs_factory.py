import gymnasium
from corridor import Corridor

import runner

runner.train("env.max_steps=100", env=lambda: Corridor(length=8))
runner.train(env=lambda num_envs: gymnasium.make_vec("CartPole-v1", num_envs))
