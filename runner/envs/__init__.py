"""Batches of envs."""
