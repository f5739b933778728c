"""A launch from start to end: build, train, evaluate, and account for it however it ends."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from runner.backends.backend import Backend
from runner.backends.meters import DeferredEnvError
from runner.devices.compute import torch_defaults
from runner.devices.cpu import torch_threads
from runner.devices.group import Group
from runner.errors import DivergenceError, EnvError, RunnerError, signal_of
from runner.notices import Notices
from runner.storage import provenance
from runner.storage.checkpoint import weights_sha256
from runner.storage.reopen import rewind
from runner.storage.run_folder import release
from runner.training import load_checkpoint
from runner.training.build_parts import build_parts
from runner.training.build_policy import seeded
from runner.training.evaluation import FINAL_ENVS, Score, evaluate
from runner.training.fastest_device import settle_hardware
from runner.training.job import Job
from runner.training.loop import Callback, Loop
from runner.training.preflight import Plan
from runner.training.progress import Progress
from runner.training.result import Result
from runner.training.run_log import Report
from runner.training.save_checkpoint import Saver
from runner.training.signals import Signals
from runner.training.summary import Outcome, summarise

_EARLY_ENDS = {"return": "stop.at_return", "time": "stop.after_seconds", "callback": "the callback"}


def run(
    plan: Plan, job: Job, notices: Notices, group: Group, callback: Callback | None = None
) -> Result:
    # Seeded for a network that draws random numbers itself, as dropout does.
    # One thread, but where a backend asks for more: the others would spin on cores not ours.
    seed = plan.config.seed + plan.ranks.index
    with torch_defaults(), seeded(seed), torch_threads(1), ExitStack() as envs:
        try:
            ready = _Run(plan, job, notices, group, callback, envs)
        except BaseException:
            if plan.ranks.leads and not job.reopened:
                release(job.folder)
            raise
        return ready.execute()


class _Run:
    """Every rank trains. The leader alone prints, writes and evaluates."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        notices: Notices,
        group: Group,
        callback: Callback | None,
        envs: ExitStack,
    ) -> None:
        self._plan, self._job, self._notices, self._group = plan, job, notices, group
        self._leads, self._envs = plan.ranks.leads, envs
        config, resumed = plan.config, job.resumed
        hardware = settle_hardware(plan, notices)
        group.agree_on_collective(hardware.collective, hardware.learner.device)
        seed = load_checkpoint.env_seed(resumed, job.tree) if resumed else None
        self._parts = parts = build_parts(
            plan, hardware, group, notices, resumed or job.initial, seed
        )
        envs.enter_context(closing(parts.envs))
        self._progress = progress = (
            load_checkpoint.restore(resumed, job.tree, parts, notices) if resumed else Progress()
        )
        self._saver = Saver(config, job, parts, progress, notices)
        self._report = Report(config, job, notices)
        self._loop = Loop(
            config, parts, progress, self._saver, self._report, self._evaluate, callback
        )
        if job.reopened:
            group.from_leader(self._take_over)

    def _take_over(self) -> None:
        self._saver.best.go_on(self._notices)
        rewind(self._job.folder, self._job.first_step, self._job.tree, self._notices)

    def execute(self) -> Result:
        signals = Signals(aloud=self._leads)
        # Until a stopped run has its summary: Slurm and torchrun each send a signal of their own.
        with signals.held_back():
            with self._accounting_for_faults():
                self._begin()
                ending = self._train(signals)
                weights = self._group.gather(weights_sha256(self._parts.policy))
            # The ranks have agreed on one, or it came during the last save.
            if stop := signal.Signals.__members__.get(ending, signals.received):
                self._end(Outcome("stopped", signal.Signals(stop).name, weights_by_rank=weights))
        if stop := stop or signals.received:
            signals.pass_on(stop)
        with self._accounting_for_faults():
            scored = self._leads and self._plan.config.eval.episodes
            score = self._evaluate(FINAL_ENVS) if scored else None
        summary = self._end(Outcome("finished", ending, score, weights_by_rank=weights))
        return Result(self._job.folder, summary["eval_return"], summary)

    @contextmanager
    def _accounting_for_faults(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt as interrupt:
            self._end_abruptly(Outcome("stopped", signal_of(interrupt).name))
            raise
        except (Exception, SystemExit) as error:
            told = str(error) if isinstance(error, RunnerError) else repr(error)
            diverged = isinstance(error, DivergenceError)
            self._end_abruptly(Outcome("failed", "error", error=told), diverged)
            raise

    def _begin(self) -> None:
        self._pass_on_notices()
        machines = self._group.gather(provenance.machine(self._parts.backend.hardware))
        if self._leads:
            job, loop = self._job, self._loop
            provenance.record(
                job.folder, job.command, job.working_folder, job.first_step, machines, self._notices
            )
            self._report.open(self._parts, self._progress, loop.total_steps, loop.updates)

    def _train(self, signals: Signals) -> str:
        with self._envs:
            try:
                ending = self._loop.run(signals)
            except EnvError as error:
                # Weights that have run away show first as actions that the env cannot take.
                deferred = isinstance(error, DeferredEnvError)
                if not deferred and (fault := self._loop.recorder.fault()):
                    raise self._loop.recorder.diverged(fault) from error
                where = f"{'by' if deferred else 'after'} step {self._progress.steps:,}, {error}"
                raise EnvError(where) from error.__cause__
        if ending in _EARLY_ENDS:
            step = self._progress.steps
            self._notices(f"{_EARLY_ENDS[ending]} ended the training at step {step:,}")
        self._pass_on_notices()
        return ending

    def _pass_on_notices(self) -> None:
        for rank, said in enumerate(self._group.gather(list(self._notices.said))):
            for text in said:
                if self._leads and text not in self._notices.said:
                    self._notices(f"rank {rank}: {text}")

    def _evaluate(self, first_env: int) -> Score:
        """On a copy of the policy, with envs, threads and random numbers of its own."""
        config, notices = self._plan.config, self._notices
        with seeded(config.seed):
            backend = Backend(config.backend, self._parts.backend.hardware.for_acting(), notices)
            return evaluate(
                self._parts.policy,
                config.env,
                config.eval,
                config.seed,
                backend,
                notices,
                first_env,
            )

    def _end_abruptly(self, outcome: Outcome, diverged: bool = False) -> None:
        if self._leads:
            with suppress(RuntimeError):  # a device that has failed gives no weights either
                self._saver.write_best()
                if not (diverged or self._loop.recorder.fault()):
                    self._saver.rescue_policy()
        self._end(outcome, hurry=True)

    def _end(self, outcome: Outcome, hurry: bool = False) -> dict[str, Any]:
        summary = summarise(
            outcome, self._plan, self._parts, self._progress, self._loop, self._saver
        )
        summary["recipe"] = self._job.recipe
        summary["notices"] = list(self._notices.said)
        if self._leads:
            self._report.close(summary, outcome.score, hurry)
        return summary
