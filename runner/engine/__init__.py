"""Runs a user's torch code in C++. traced.py is the entry point; docs/engine.md has the design."""
