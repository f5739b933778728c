"""How each ATen operation is computed from the graph's few primitives."""

from runner.engine.rules import (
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
from runner.engine.rules.registry import RULES

__all__ = [
    "RULES",
    "activations",
    "arithmetic",
    "convolutions",
    "indexing",
    "linear",
    "losses",
    "movement",
    "normalisation",
    "reductions",
]
