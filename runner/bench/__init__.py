"""Benchmarks of speed and memory, reported relative to the machine's peak."""
