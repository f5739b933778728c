"""Starts runs: a single run, a multirun or a resume."""
