import gymnasium

import runner

env = gymnasium.make("runner.gym:runner/pong-v0", points=5)
envs = gymnasium.make_vec("runner.gym:runner/pong-v0", num_envs=64)
envs = runner.make_vec("pong", num_envs=64, seed=0, render_mode="rgb_array")  # or a header's path
