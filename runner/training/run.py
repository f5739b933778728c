"""One launch of a run: it builds the parts, trains, evaluates, and always writes a summary."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from runner import __version__, heartbeat, reuse
from runner.backends.backend import Backend
from runner.backends.meters import DeferredEnvError
from runner.devices.global_state import seeded
from runner.devices.group import Group
from runner.devices.limits import peak_memory
from runner.envs.python.config import PythonEnvConfig
from runner.envs.python.envs import closing_envs
from runner.errors import DivergenceError, EnvError, RunnerError, TrainingError, signal_of
from runner.logging.learning_curve import draw_curve
from runner.logging.logger import Logger
from runner.notices import Notices, ignore_note, progress_lines, say
from runner.storage import provenance, run_folder
from runner.storage.checkpoint import weights_sha256
from runner.storage.reopen import rewind
from runner.storage.run_folder import CONFIG, CURVE, SUMMARY
from runner.training import banners, load_checkpoint
from runner.training.build_parts import build_parts
from runner.training.evaluation import (
    INTERVAL_ENVS,
    Evaluator,
    Score,
    evaluate,
    may_never_end,
    time_limit_advice,
)
from runner.training.fastest_device import choose_hardware
from runner.training.job import Job
from runner.training.loop import Callback, Loop
from runner.training.preflight import Plan
from runner.training.recorder import Progress
from runner.training.result import Result
from runner.training.save_checkpoint import Saver
from runner.training.signals import Signals

_EARLY_ENDS = {
    "return": "stop.at_return",
    "score": "stop.at_score",
    "time": "stop.after_seconds",
    "callback": "the callback",
}


def run(
    plan: Plan, job: Job, notices: Notices, group: Group, callback: Callback | None = None
) -> Result:
    with ExitStack() as stack:
        try:
            if plan.ranks.leads:
                job = replace(job, recipe=run_folder.keep_recipe(job.folder, job.tree, job.recipe))
            stack.enter_context(seeded(plan.config.seed + plan.ranks.index))
            launch = _Launch(plan, job, notices, group, stack.enter_context(ExitStack()))
            launch.build(callback)
        except BaseException:
            if plan.ranks.leads and not job.reopened:  # frees the folder for another try
                (job.folder / CONFIG).unlink(missing_ok=True)
            raise
        return launch.execute()


@dataclass
class _Launch:
    """Every rank trains. Only the leader, rank 0, prints, writes and evaluates."""

    plan: Plan
    job: Job
    notices: Notices
    group: Group
    envs: ExitStack  # closes the envs of the training, and of the evaluations during it
    weights_by_rank: list[str] | None = None
    eval_seconds: float | None = None

    def build(self, callback: Callback | None) -> None:
        plan, job, notices, group = self.plan, self.job, self.notices, self.group
        config, resumed, self.leads = plan.config, job.resumed, plan.ranks.leads
        self.title = f"{config.algo.target.__name__} on {config.env.label}"
        self.say = ignore_note if config.log.console == "quiet" else say
        self.folder = run_folder.TrackedFolder(job.folder, notices) if self.leads else job.folder
        hardware = choose_hardware(plan, notices)
        group.agree_on_collective(hardware.collective, hardware.learner.device)
        seed = load_checkpoint.env_seed(resumed, job.tree) if resumed else None
        weights = resumed or job.initial
        self.parts = parts = build_parts(plan, hardware, group, notices, weights, seed, resumed)
        self.envs.enter_context(closing_envs(parts.all_agents, notices))
        self.env = beside = config.evaluated_env
        if isinstance(self.env, PythonEnvConfig):  # evaluations are laid out as this rank's envs
            self.env = replace(self.env, num_envs=plan.num_envs)
            beside = self.env.beside_training(parts.backend.actor_cores.pool.threads)
        evaluator = Evaluator(
            beside, config.eval, config.seed, notices, INTERVAL_ENVS, keep=True, match=plan.match
        )
        self.evaluator = self.envs.enter_context(closing(evaluator))
        self.progress = progress = (
            load_checkpoint.restore(resumed, job.tree, parts, notices) if resumed else Progress()
        )
        self.saver = Saver(config, job.tree, self.folder, parts, progress, notices)
        self.logger = Logger(notices)
        self.loop = Loop(
            config, parts, progress, self.saver, self.logger, self._evaluate, notices, callback
        )
        if job.reopened:
            group.from_leader(self.saver.read_best)
            group.from_leader(
                lambda: rewind(Path(self.folder), job.first_step, job.tree, job.recipe, notices)
            )

    def execute(self) -> Result:
        signals = Signals(announce=self.leads)
        # Signals wait until a stopped run has its summary: Slurm and torchrun each send one.
        with signals.deferred():
            with self._summarising_errors():
                self._begin()
                ending = self._train(signals)
                self.weights_by_rank = self.group.gather(weights_sha256(self.parts.policy))
            # Either the ranks agreed on a signal, or one came during the last save.
            if stop := signal.Signals.__members__.get(ending, signals.received):
                self._end("stopped", signal.Signals(stop).name)
        if stop := stop or signals.received:
            signals.reraise(stop)
        with self._summarising_errors():
            scored = self.leads and self.plan.config.eval.episodes
            start = time.perf_counter()
            score = self._evaluate_finally() if scored else None
            self.eval_seconds = time.perf_counter() - start if scored else None
        summary = self._end("finished", ending, score)
        return Result(Path(self.folder), summary["eval_return"], summary)

    @contextmanager
    def _summarising_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            if self.leads:
                with suppress(RuntimeError):  # a failed device cannot return its weights
                    self.saver.write_best()
                    if not (isinstance(error, DivergenceError) or self.loop.recorder.divergence()):
                        self.saver.rescue_policy()
            if isinstance(error, KeyboardInterrupt):
                self._end("stopped", signal_of(error).name, error=error)
            else:
                self._end("failed", "error", error=error)
            raise

    def _begin(self) -> None:
        self._gather_notices()
        machine = partial(provenance.machine, self.parts.backend.hardware)
        machines = self.group.gather(reuse.once("machine", machine))
        if self.leads:
            config, job, folder = self.plan.config, self.job, Path(self.folder)
            provenance.record(
                folder, job.command, job.working_folder, job.first_step, machines, self.notices
            )
            title, steps = f"{self.title}, seed {config.seed}", self.loop.total_steps
            self.say(banners.first_lines(title, job, self.parts, steps, self.loop.updates))
            start = self.progress.steps, self.progress.seconds
            self.logger.open(config.log, config.wandb, job.tree, self.folder, start, steps)

    def _train(self, signals: Signals) -> str:
        with self.envs:
            try:
                ending = self.loop.run(signals)
            except EnvError as error:
                # Diverged weights often show first as actions that the env rejects.
                deferred = isinstance(error, DeferredEnvError)
                if not deferred and (problem := self.loop.recorder.divergence()):
                    raise self.loop.recorder.divergence_error(problem) from error
                if not deferred:
                    self.loop.save_after_env_error()
                where = f"{'by' if deferred else 'after'} step {self.progress.steps:,}, {error}"
                raise EnvError(where) from error.__cause__
        if cause := _EARLY_ENDS.get(ending):
            self.notices(f"{cause} ended the training at step {self.progress.steps:,}")
        stopped = ending in signal.Signals.__members__  # then some episodes are not counted yet
        if not stopped and may_never_end(self.env, self.progress.episodes):
            self.notices(f"no episode ended during the training. {time_limit_advice(self.env)}")
        self._gather_notices()
        return ending

    def _gather_notices(self) -> None:
        for rank, texts in enumerate(self.group.gather(list(self.notices.notes))):
            for text in texts:
                if self.leads and text not in self.notices.notes:
                    self.notices(f"rank {rank}: {text}")

    def _evaluate(self) -> Score:
        policy, episodes = self.parts.policy, self.progress.episodes
        return self.evaluator.score(policy, self._acting(), episodes, self._progress_lines())

    def _evaluate_finally(self) -> Score:
        config, policy, episodes = self.plan.config, self.parts.policy, self.progress.episodes
        backend, show = self._acting(), self._progress_lines()
        return evaluate(
            policy,
            self.env,
            config.eval,
            config.seed,
            backend,
            self.notices,
            episodes,
            show,
            self.plan.match,
        )

    def _acting(self) -> Backend:
        hardware = self.parts.backend.hardware.for_acting()
        return Backend(self.plan.config.backend, hardware, self.notices)

    def _progress_lines(self) -> Callable[[str], None]:
        return ignore_note if self.plan.config.log.console == "quiet" else progress_lines()

    def _end(
        self,
        status: str,
        ended_by: str,
        score: Score | None = None,
        error: BaseException | None = None,
    ) -> dict[str, Any]:
        """Writes the summary. docs/runs.md explains its fields."""
        plan, progress, policy = self.plan, self.progress, self.parts.policy
        backend, hardware = self.parts.backend, self.parts.backend.hardware
        # The CPU's kernels always compute in float32.
        cpu_kernels = hardware.learner.on_host and backend.chosen.get("gradient") == "fused"
        target = plan.config.env.solved_at
        message = str(error) if isinstance(error, RunnerError) else repr(error)
        summary = {
            "format_version": run_folder.FORMAT_VERSION,
            "runner_version": __version__,
            "status": status,
            "ended_by": ended_by,
            "error": message if status == "failed" else None,
            "eval_return": score.mean if score else None,
            "solved": score.mean >= target if score and target is not None else None,
            "eval": asdict(score) if score else None,
            "best": self.saver.best_score,
            "steps": progress.steps,
            "calibration_steps": progress.calibration_steps,
            "train_seconds": progress.seconds,
            "steps_per_second": progress.steps / progress.seconds if progress.steps else 0.0,
            "eval_seconds": self.eval_seconds,
            "trace_seconds": backend.trace_seconds,
            "seconds_by_step": self.loop.recorder.step_seconds(),
            "checkpoint_step": self.saver.saved_step,
            "checkpoints": progress.checkpoints,
            "checkpoint_seconds": progress.checkpoint_seconds,
            "backend": backend.name,
            "backend_by_step": backend.chosen,
            "device": str(hardware.learner.device),
            "inference_device": str(hardware.actor.device),
            "precision": "float32" if cpu_kernels else hardware.learner.precision,
            "ranks": plan.ranks.count,
            "collective": backend.group.collective,
            "threads": hardware.threads,
            "instruction_set": hardware.instruction_set,
            "parameters": sum(weights.numel() for weights in policy.parameters()),
            "operations_per_step": plan.cost.operations_per_step,
            "peak_memory_bytes": peak_memory(),
            "device_memory_bytes": self.loop.device_memory,
            "weights_sha256": None if hardware.learner.is_dead() else weights_sha256(policy),
            "weights_sha256_by_rank": self.weights_by_rank,
            "recipe": self.job.recipe,
            "notices": list(self.notices.notes),
        }
        if self.leads:
            # After an error the user is waiting, or torchrun is about to kill this rank.
            if plan.config.log.curve and progress.steps and error is None:
                try:
                    draw_curve(Path(self.folder), self.title, summary, plan.config.best_by.name)
                except (OSError, ValueError) as problem:
                    self.notices(f"{CURVE} could not be drawn: {problem}")
            self._report(summary, score)  # last, so that a run with a summary has all its files
        return summary

    def _report(self, summary: dict[str, Any], score: Score | None) -> None:
        folder, problem = Path(self.folder), None
        try:
            run_folder.write_json(folder / SUMMARY, summary)
        except OSError as error:
            problem = f"cannot write {folder / SUMMARY}: {error.strerror}"
        self.logger.close(summary)
        self.say(banners.last_lines(folder, summary, score))
        step, status = self.saver.saved_step, summary["status"]
        resumable = (
            status == "stopped" or summary["ended_by"] == "time" or (status == "failed" and step)
        )
        if resumable and not heartbeat.is_attached():  # a worker's parent advises on all its jobs
            say(banners.resume_advice(self.job, folder, step), stderr=True)
        if problem and status == "finished":
            raise TrainingError(f"{problem}. The checkpoint is safe; a resume writes the summary.")
        if problem:
            self.notices(problem)
