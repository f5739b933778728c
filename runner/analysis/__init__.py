"""Reads and compares saved runs and sweeps: statistics, an HTML page, and files for a paper."""
