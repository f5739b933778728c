"""Writes a run's checkpoints and its best policy, and removes the old checkpoints.

Only rank 0 touches the file, so ranks need no shared file system. The others send their tensors.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from runner.algos.algorithm import joined
from runner.backends.backend import Backend
from runner.errors import DamageError, TrainingError
from runner.storage import checkpoint, tensor_file
from runner.storage.checkpoint import policy_tensors
from runner.storage.run_folder import BEST, CHECKPOINTS, Folder
from runner.storage.tensor_file import bytes_of, chunks, empty_bytes, in_file_order
from runner.training.build_parts import Parts
from runner.training.recorder import Progress
from runner.training.run_config import RunConfig

Tensors = dict[str, Tensor]

_AUTO_SECONDS = 60
_AUTO_MAX_SHARE = 0.01  # of the training time
_ASSUMED_BYTES_PER_SECOND = 2e8  # until a checkpoint has been timed


def learner_state(parts: Parts) -> Tensors:
    """Returns the algorithm's tensors and a copy of torch's generator, which dropout uses."""
    league = parts.league.state() if parts.league else {}
    return joined(algo=parts.algo.state(), league=league) | {"random": torch.get_rng_state()}


def episode_state(parts: Parts) -> Tensors:
    """Returns the tensors of the unfinished episodes. Python envs have none to save."""
    if (arrays := parts.envs.state()) is None:
        return {}
    actors = {f"actor{number}": actor.state() for number, actor in enumerate(parts.backend.actors)}
    return joined(env={name: torch.from_numpy(array) for name, array in arrays.items()}, **actors)


def for_all_ranks(own: Tensors, ranks: int) -> dict[str, tuple[int, Tensor]]:
    """Maps each name in the file to the rank that owns it and this rank's matching tensor."""
    return {f"rank{rank}.{name}": (rank, t) for rank in range(ranks) for name, t in own.items()}


def arithmetic(backend: Backend) -> str:
    """Describes what must stay the same for a resume to be bit-exact."""
    hardware = backend.hardware
    on_host = hardware.learner.on_host and hardware.actor.on_host
    # A GPU may drop a CUDA graph later, which changes the backend's name but not its results.
    name = backend.name if on_host else backend.wanted
    text = f"the {name} backend on {hardware}, {hardware.instruction_set}"
    if name == "fused" and on_host:
        return text
    return f"{text}, {hardware.learner.precision}, threads={hardware.threads}"


@dataclass
class Saver:
    config: RunConfig
    tree: dict[str, Any]
    folder: Folder
    parts: Parts
    progress: Progress
    notice: Callable[[str], None]
    best_score: dict[str, Any] | None = None  # of the policy in best.safetensors

    def __post_init__(self) -> None:
        self.group, self.saved_step = self.parts.backend.group, self.progress.steps
        self._metric, self._best_merit = self.config.best_by, -math.inf
        self._unwritten_best: tuple[int, Tensors] | None = None  # its step, and its weights
        size = self.group.ranks.count * sum(t.nbytes for t in self.parts.algo.state().values())
        self._schedule(size / _ASSUMED_BYTES_PER_SECOND)

    def _schedule(self, save_seconds: float) -> None:
        wait = max(_AUTO_SECONDS, save_seconds / _AUTO_MAX_SHARE)
        automatic = self.config.checkpoint.interval == "auto"
        self.due_at = time.perf_counter() + wait if automatic else math.inf

    def save(self, last: bool, env_failed: bool = False) -> None:
        """Every rank calls it. Only a failure of the `last` is fatal, as the disk may recover."""
        progress, backend, start = self.progress, self.parts.backend, time.perf_counter()
        own = {
            "progress": asdict(progress) | {"checkpoints": progress.checkpoints + 1},
            "seconds_by_step": backend.meters.seconds,
            "episodes": dict(backend.meters.episodes),
            "in_flight": [actor.wait() for actor in backend.actors],
        }
        training: dict[str, Any] = {
            "arithmetic": arithmetic(backend),
            "ranks": self.group.gather(own),
            "curriculum": self.parts.curriculum.state(),
        }
        training |= {"env_failed": True} if env_failed else {}
        metadata = self._metadata(progress.steps, training=training)
        self.write_best()  # first, because a resume cannot recreate an earlier policy
        problem = self._write(metadata, {} if env_failed else episode_state(self.parts))
        if not problem:
            self.saved_step = progress.steps
            progress.checkpoints += 1
            self._remove_old()
        progress.checkpoint_seconds += (seconds := time.perf_counter() - start)
        self._schedule(seconds)
        if problem and last:
            raise TrainingError(f"cannot write {self._path()}: {problem}.")
        if problem:
            self.notice(f"a checkpoint could not be written, and the older ones stay: {problem}")

    def _metadata(self, step: int, **more: object) -> dict[str, str]:
        return checkpoint.metadata(step, self.tree, self.parts.policy.spaces, **more)

    def _path(self) -> Path:
        return checkpoint.path_at(Path(self.folder), self.progress.steps)

    def _write(self, metadata: dict[str, str], episodes: Tensors) -> str | None:
        parts, group = self.parts, self.group
        owned = for_all_ranks(learner_state(parts) | episodes, group.ranks.count)
        owned |= {name: (0, t) for name, t in policy_tensors(parts.policy).items()}
        tensors = in_file_order({name: tensor for name, (_, tensor) in owned.items()})

        def content() -> Iterator[tuple[str, Tensor]]:
            for name, tensor in tensors.items():
                owner = owned[name][0]
                for chunk in chunks(tensor):
                    if group.ranks.leads and owner:
                        yield name, group.receive(empty_bytes(chunk), owner)
                    elif group.ranks.leads:
                        yield name, bytes_of(chunk)
                    elif owner == group.ranks.index:
                        group.send(bytes_of(chunk), 0)

        stream, problem = content(), None
        if group.ranks.leads:
            try:
                tensor_file.write(self._path(), tensors, metadata, stream)
            except OSError as error:
                problem = error.strerror or str(error)
        for _ in stream:  # the other ranks send here, and rank 0 must receive even after a failure
            pass
        return group.gather(problem)[0]

    def read_best(self) -> None:
        if not (path := Path(self.folder, CHECKPOINTS, BEST)).exists():
            return
        try:
            self.best_score = checkpoint.read_file(path).score
        except DamageError as damage:
            self.notice(f"{damage} The next best policy will replace it")
        score, metric = self.best_score, self._metric
        if score and score["by"] == str(metric):
            self._best_merit = metric.sign * score["return"]
        elif score:
            self.notice(f"the best by {metric} will replace the best by {score['by']}")

    def keep_if_best(self, record: dict[str, float]) -> None:
        """The later policy wins a tie, because many envs have a top score that is reached early."""
        if self._metric.key in record and (merit := self._metric.merit(record)) >= self._best_merit:
            weights = {k: t.clone() for k, t in policy_tensors(self.parts.policy).items()}
            self._best_merit, self._unwritten_best = merit, (self.progress.steps, weights)

    def write_best(self) -> None:
        if self._unwritten_best is None:
            return
        step, weights = self._unwritten_best
        with self._noting_failure("the best policy could not be written"):
            if not any(tensor.cpu().isnan().any() for tensor in weights.values()):
                value = self._metric.sign * self._best_merit
                # The value's key is `return` for any metric.
                score = {"step": step, "return": value, "by": str(self._metric)}
                metadata = self._metadata(step, score=score)
                tensor_file.write(Path(self.folder, CHECKPOINTS, BEST), weights, metadata)
                self.best_score = score
            self._unwritten_best = None

    def rescue_policy(self) -> None:
        """Saves only the policy, because an error in an update leaves the rest inconsistent."""
        step, policy = self.progress.steps, self.parts.policy
        with self._noting_failure("the policy could not be written"):
            if step > self.saved_step and not self._path().exists():
                tensor_file.write(self._path(), policy_tensors(policy), self._metadata(step))

    def _remove_old(self) -> None:
        if self.group.ranks.leads:
            with self._noting_failure("an old checkpoint could not be removed"):
                paths = list(checkpoint.by_step(Path(self.folder)).values())
                for path in paths[: -self.config.checkpoint.keep]:
                    path.unlink()

    @contextmanager
    def _noting_failure(self, message: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.notice(f"{message}: {error.strerror or error}")
