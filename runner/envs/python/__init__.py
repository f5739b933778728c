"""Envs that Python steps: Gymnasium, EnvPool and PettingZoo."""
