"""Finds the machine's devices, cores and memory, and chooses which a run uses."""
