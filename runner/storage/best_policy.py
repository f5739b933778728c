"""The best policy so far. It is held in memory, and written along with the checkpoints."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from runner.errors import DamageError
from runner.policies.policy import Policy
from runner.storage import checkpoint, tensor_file
from runner.storage.run_folder import BEST, CHECKPOINTS


class Best:
    """`measure` is the field of a record that it goes by."""

    def __init__(self, folder: Path, tree: Mapping[str, Any], policy: Policy, measure: str) -> None:
        self.path = folder / CHECKPOINTS / BEST
        self.written: dict[str, Any] | None = None  # the score of what the file holds
        self._tree, self._policy, self._measure = tree, policy, measure
        self._value = -math.inf
        self._unwritten: tuple[int, dict[str, Tensor]] | None = None

    def go_on(self, notice: Callable[[str], None]) -> None:
        """From the file that an earlier launch left."""
        if not self.path.exists():
            return
        try:
            self.written = checkpoint.read_file(self.path).score
        except DamageError as damage:
            notice(f"{damage} The best from here on takes its place")
        if self.written and self.written["by"] == self._measure:
            self._value = self.written["return"]
        elif self.written:
            notice(f"the best by {self._measure} will replace the best by {self.written['by']}")

    def offer(self, record: Mapping[str, float]) -> None:
        """Of equals the later wins, since many envs have a top score that is reached early."""
        if self._measure in record and record[self._measure] >= self._value:
            state = self._policy.state_dict(prefix=checkpoint.POLICY)
            self._value = record[self._measure]
            self._unwritten = int(record["step"]), {name: t.clone() for name, t in state.items()}

    def write(self) -> None:
        if self._unwritten is None:
            return
        step, tensors = self._unwritten
        if not any(tensor.cpu().isnan().any() for tensor in tensors.values()):
            score = {"step": step, "return": self._value, "by": self._measure}
            self.path.parent.mkdir(exist_ok=True)
            spaces = self._policy.spaces
            tensor_file.write(
                self.path, tensors, checkpoint.metadata(step, self._tree, spaces, score=score)
            )
            self.written = score
        self._unwritten = None
