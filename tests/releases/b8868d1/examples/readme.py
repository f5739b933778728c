import runner

result = runner.train("env=breakout", "seed=1")  # .run_dir, .eval_return, .summary
agent = runner.load(result.run_dir)
envs = runner.make_vec("breakout", num_envs=64, seed=0)  # a gymnasium.vector.VectorEnv

observations, _ = envs.reset()
observations, rewards, terminated, truncated, _ = envs.step(agent.act(observations))
