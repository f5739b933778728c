"""Sweeps: a search over config keys, and a winner that is chosen on fresh seeds."""
