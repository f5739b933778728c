"""The rules that lower each ATen operation to the graph's primitives. See registry.py."""

from runner.engine.rules import (  # noqa: F401 (each registers its rules)
    activations,
    arithmetic,
    convolutions,
    indexing,
    linear,
    losses,
    movement,
    normalisation,
    reductions,
)
