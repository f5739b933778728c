"""Runs a user's torch code in C++: it is recorded, lowered to a graph, planned and checked.

docs/engine.md explains the design.
"""
