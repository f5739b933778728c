"""Builds a run's parts from its config, trains them in one loop, and evaluates the policy."""
