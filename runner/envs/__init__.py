"""Batches of envs: the interface in batch.py, C++ envs in native.py, Python envs in python/."""
