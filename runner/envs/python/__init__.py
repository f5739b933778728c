"""Python envs: Gymnasium, EnvPool and PettingZoo."""
