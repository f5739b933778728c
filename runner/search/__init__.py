"""Sweeps: a hyperparameter search, whose winner is chosen on fresh seeds."""
