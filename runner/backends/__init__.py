"""Runs an algorithm's steps: in plain torch (eager), in C++ (fused), or as CUDA graphs (gpu)."""
