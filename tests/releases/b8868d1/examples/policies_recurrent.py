import runner

agent = runner.load(runner.train("env=memory", "policy=mingru"))
envs = runner.make_vec("memory", num_envs=8)
observations, _ = envs.reset()

actions = agent.act(observations)  # remembers each env
observations, rewards, terminated, truncated, info = envs.step(actions)
agent.reset(terminated | truncated)  # or indices; with nothing, all
