"""Kernels that are compiled at first use, and captured graphs, on a GPU."""
