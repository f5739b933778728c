"""Prioritised replay that stays on its device. docs/replay.md describes it."""

from runner.envs.goals import Goals
from runner.replay.buffer import PrioritizedReplay
from runner.replay.storage import Batch

__all__ = ["Batch", "Goals", "PrioritizedReplay"]
