"""When a run writes a checkpoint, which ones it keeps, and what a failure to write costs."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from runner.errors import TrainingError
from runner.storage import checkpoint, tensor_file
from runner.storage.best_policy import Best
from runner.training import state
from runner.training.build_parts import Parts
from runner.training.job import Job
from runner.training.load_checkpoint import arithmetic
from runner.training.progress import Progress, updates_in
from runner.training.run_config import RunConfig

_AUTO_SECONDS = 60
_AUTO_SHARE = 0.01  # of the time, at most
_ASSUMED_BYTES_PER_SECOND = 2e8  # until a checkpoint has been timed


class Saver:
    def __init__(
        self,
        config: RunConfig,
        job: Job,
        parts: Parts,
        progress: Progress,
        notice: Callable[[str], None],
    ) -> None:
        self._job, self._parts, self._progress, self._notice = job, parts, progress, notice
        self._group = parts.backend.group
        self._keep, interval = config.checkpoint.keep, config.checkpoint.interval
        self.best = Best(job.folder, job.tree, parts.policy, config.measure)
        self.saved_step = job.resumed.step if job.resumed else 0  # that a resume would start from

        ranks = self._group.ranks.count
        batch = parts.algo.steps_per_update * ranks
        self._every = None if interval == "auto" else updates_in(interval, batch)
        size = ranks * sum(t.numel() * t.element_size() for t in parts.algo.state().values())
        self.due_at = math.inf  # by the clock
        self._wait(size / _ASSUMED_BYTES_PER_SECOND)

    def _wait(self, cost: float) -> None:
        if self._every is None:
            self.due_at = time.perf_counter() + max(_AUTO_SECONDS, cost / _AUTO_SHARE)

    def due_by_steps(self) -> bool:
        return self._every is not None and not self._progress.updates % self._every

    def save(self, sync_records: Callable[[], None], last: bool) -> None:
        """Every rank calls it. Training goes on after a failure, since the disk may recover."""
        progress, backend, start = self._progress, self._parts.backend, time.perf_counter()
        own = {
            "progress": asdict(progress) | {"checkpoints": progress.checkpoints + 1},
            "seconds_by_step": backend.meters.seconds,
            "episodes": dict(backend.meters.episodes),
            "in_flight": [actor.settle() for actor in backend.actors],
        }
        training = {"arithmetic": arithmetic(backend), "ranks": self._group.gather(own)}
        metadata = checkpoint.metadata(
            progress.steps, self._job.tree, self._parts.policy.spaces, training=training
        )
        # These first: a resume does not come by the steps before its checkpoint again.
        sync_records()
        self.write_best()
        path = checkpoint.path_at(self._job.folder, progress.steps)
        problem = state.save(path, self._parts, metadata)
        if not problem:
            self.saved_step = progress.steps
            progress.checkpoints += 1
            self._remove_old()
        progress.checkpoint_seconds += (cost := time.perf_counter() - start)
        self._wait(cost)
        if problem and last:
            raise TrainingError(f"cannot write {path}: {problem}.")
        if problem:
            self._notice(f"a checkpoint could not be written, and the older ones stay: {problem}")

    def write_best(self) -> None:
        with self._harmless("the best policy could not be written"):
            self.best.write()

    def rescue_policy(self) -> None:
        """After a fault within an update, the weights are sound and the rest is not."""
        step, policy = self._progress.steps, self._parts.policy
        if step > self.saved_step:
            with self._harmless("the policy could not be written"):
                (path := checkpoint.path_at(self._job.folder, step)).parent.mkdir(exist_ok=True)
                if not path.exists():  # it does where the fault came just after a save
                    metadata = checkpoint.metadata(step, self._job.tree, policy.spaces)
                    tensor_file.write(path, policy.state_dict(prefix=checkpoint.POLICY), metadata)

    def _remove_old(self) -> None:
        if self._group.ranks.leads:
            with self._harmless("an old checkpoint could not be removed"):
                for path in list(checkpoint.by_step(self._job.folder).values())[: -self._keep]:
                    path.unlink()

    @contextmanager
    def _harmless(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._notice(f"{what}: {error.strerror or error}")
