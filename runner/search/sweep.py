"""Runs one launch of a sweep: builds its parts, searches, and writes the results."""

import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import torch

from runner.config.saved import outside_code
from runner.config.schema import check_run
from runner.config.trees import with_values
from runner.errors import RunnerError, TrainingError
from runner.logging.console import duration
from runner.notices import Notices, counted, ignore_note, runner_line, say
from runner.search import folder as files
from runner.search import pruning
from runner.search.console import Progress, last_lines, verdict
from runner.search.databases import Database, Postgres, Sqlite
from runner.search.definition import Definition
from runner.search.local_workers import LocalWorkers
from runner.search.loop import Loop
from runner.search.objective import describe
from runner.search.ray_workers import RayWorkers
from runner.search.result import SweepResult
from runner.search.sampling import Sampler
from runner.search.schedule import Schedule
from runner.search.study import Study, quiet_optuna
from runner.search.summary import Status, summarise
from runner.search.trials import Order, Thresholds, Trial, Workers
from runner.storage.run_folder import locked, refusing_unwritable
from runner.training.init_from import initial_policy
from runner.training.preflight import make_plan

_SECONDS_BETWEEN_SUMMARIES = 1.0
_SUMMARY_SHARE = 0.01  # the largest share of the time that writing summaries may take
_LONGEST_GROUP = 128  # characters in a W&B group name


def run_sweep(
    definition: Definition, folder: Path, existing: bool, started: float, notices: Notices
) -> SweepResult:
    """`existing` says that the folder has a study. `started` is when the command began."""
    settings = definition.settings
    with quiet_optuna(), ExitStack() as held:
        workers = held.enter_context(closing(_workers(definition, notices)))
        sampler = Sampler(definition.space, settings, definition.tree["seed"])
        database: Database
        if settings.storage:
            database = held.enter_context(closing(Postgres(settings.storage)))
        else:
            with refusing_unwritable(folder):
                folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(folder, notices))
            if not existing:
                files.require_free(folder)  # check again, now that the folder is locked
            database = Sqlite(folder / files.STUDY)
        study = held.enter_context(closing(Study(database, definition, existing)))
        with study.lock(), refusing_unwritable(folder):
            folder.mkdir(parents=True, exist_ok=True)
            files.write_definition(folder, definition)
        schedule = Schedule(definition, study, sampler, workers.count, started, notices)
        return _Sweep(definition, folder, study, schedule, workers, notices).run()


def _workers(definition: Definition, notices: Notices) -> Workers:
    settings, tree = definition.settings, definition.tree
    if settings.ray:  # the cluster's hardware may differ from this machine's
        config = check_run(tree, ignore_note).config
        return RayWorkers(
            settings.ray, settings.workers, config.threads, config.device.name, notices
        )
    plan = make_plan(check_run(tree, ignore_note).config, notices)
    initial_policy(plan, tree, ignore_note)
    shared = plan.options[0].learner.device.type == "cuda" and ":" not in plan.config.device.name
    gpus = torch.cuda.device_count() * shared
    return LocalWorkers(settings.workers, plan.config.threads, gpus, notices)


class _Sweep:
    def __init__(
        self,
        definition: Definition,
        folder: Path,
        study: Study,
        schedule: Schedule,
        workers: Workers,
        notices: Notices,
    ) -> None:
        self._definition, self._folder, self._notices = definition, folder, notices
        self._study, self._schedule, self._workers = study, schedule, workers
        self._settings, self._console = definition.settings, definition.tree["log"]["console"]
        self._say = ignore_note if self._console == "quiet" else say
        self._written: tuple[Trial, ...] | None = None
        self._summary_due = 0.0

    def run(self) -> SweepResult:
        try:
            self._introduce()
            self._search()
            with self._study.lock():
                return self._conclude()
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            reason = str(error) if isinstance(error, RunnerError) else repr(error)
            with ExitStack() as stack:
                with suppress(TrainingError):  # the database may be what has failed
                    stack.enter_context(self._study.lock())
                self._write_summary(*(("stopped", None) if stopped else ("failed", reason)))
            say(f"to resume: {self._resume_command()}", stderr=True)
            raise

    def _introduce(self) -> None:
        settings, definition = self._settings, self._definition
        aim = describe(settings.objective, settings.target)
        budget = [counted(settings.trials, "trial")] if settings.trials else []
        budget += [duration(settings.timeout)] if settings.timeout else []
        label = check_run(definition.tree, ignore_note).config.env.label
        self._say(
            f"sweep {definition.name} on {label}: {aim}, "
            f"over {counted(len(definition.space), 'key')}\n"
            f"{' or '.join(budget)} by {settings.sampler}, on {self._workers.description}\n"
            f"sweep folder: {self._folder}"
        )
        if self._study.trials:
            self._say(f"the study has {counted(len(self._study.trials), 'trial')} already")

    def _search(self) -> None:
        with self._study.lock():
            if self._schedule.is_over():
                self._notices("the budget is used up. Raise sweep.trials or sweep.timeout for more")
                return
            self._write_summary("running")
        with closing(
            Progress(self._console, self._settings, self._study, self._schedule)
        ) as progress:

            def show(ended: list[Trial]) -> None:
                progress.show(ended)
                changed = self._written != (*self._study.trials, *self._study.reruns)
                if changed and time.monotonic() > self._summary_due:
                    self._write_summary("running")

            parts = self._study, self._schedule, self._workers, self._settings.trial_timeout
            Loop(*parts, self._order_for, show, self._notices).run()

    def _order_for(self, trial: Trial) -> Order:
        tree = self._definition.tree_for(trial.params)
        own: dict[str, Any] = {"seed": trial.seed, "threads": self._workers.threads}
        own |= {"log.console": "quiet", "log.curve": False}
        if (wandb := tree["wandb"])["mode"] != "disabled":
            own["wandb.group"] = wandb["group"] or self._wandb_group()
            own["wandb.name"] = f"{wandb['name'] or self._definition.name} {trial.name}"
        thresholds = Thresholds()
        if trial.finalist is None:
            thresholds = pruning.thresholds(self._study.trials, self._settings)
        recipe = self._definition.base_for(trial.params).recipe
        return Order(with_values(tree, own), self._folder / trial.folder, thresholds, recipe)

    def _wandb_group(self) -> str:
        if self._study.database.shared:  # each launch may have its own folder
            return self._settings.study or self._definition.name
        return " ".join([self._definition.name, "/".join(self._folder.parts[-2:])])[:_LONGEST_GROUP]

    def _conclude(self) -> SweepResult:
        summary, folder = self._summary("finished"), self._folder
        if summary["best"] is None:
            failed = [trial for trial in self._study.trials if trial.state == "failed"]
            raise TrainingError(
                f"no trial finished. Trial {failed[0].number} failed: {failed[0].outcome.reason}"
                if failed
                else "no trial finished in time. Raise sweep.timeout, or lower total_steps."
            )
        about = self._assess_winner(summary)
        params = self._study.trials[summary["best"]].params
        tree = check_run(self._definition.tree_for(params), ignore_note).tree
        summary["notices"] = list(self._notices.notes)
        try:
            files.write_best(folder, tree, f"Trial {summary['best']} of its sweep: {about}.")
            files.write_summary(folder, summary)
        except OSError as error:
            raise TrainingError(f"cannot write to {folder}: {error.strerror}.") from None
        self._say("\n".join(last_lines(summary)))
        self._say(f"to train it: {runner_line(f'config={folder / files.BEST}')}")
        return SweepResult(folder, folder / files.BEST, params, summary)

    def _assess_winner(self, summary: dict[str, Any]) -> str:
        """Announces any doubts about the winner, and returns a description of its result."""
        if not summary["finalists"]:
            why = "every finalist's run failed" if self._settings.finalists else "sweep.finalists=0"
            self._notices(f"the winner is chosen by one run, which may be luck: {why}")
            return "it has not run on fresh seeds"
        winner = summary["finalists"][0]
        if self._settings.objective == "time" and not winner["reached"]:
            self._notices("no finalist reaches the target, so the best score wins")
        elif self._settings.objective == "time" and winner["reached"] < len(winner["seeds"]):
            self._notices("no finalist reaches the target on every seed. Try more sweep.finalists")
        return f"on fresh seeds, {verdict(winner, summary['target'])}"

    def _summary(self, status: Status, error: str | None = None) -> dict[str, Any]:
        seconds, said = self._schedule.clock(), list(self._notices.notes)
        return summarise(self._definition, self._study, self._folder, status, seconds, error, said)

    def _write_summary(self, status: Status, error: str | None = None) -> None:
        start = time.monotonic()
        try:
            files.write_summary(self._folder, self._summary(status, error))
        except OSError as fault:  # the study still has everything
            self._notices(f"{files.SUMMARY} could not be written: {fault.strerror}")
        self._written = (*self._study.trials, *self._study.reruns)
        cost = time.monotonic() - start
        self._summary_due = start + max(_SECONDS_BETWEEN_SUMMARIES, cost / _SUMMARY_SHARE)

    def _resume_command(self) -> str:
        imports = any(any(outside_code(tree)) for tree in self._definition.variants())
        return runner_line("resume", str(self._folder), *["--allow-import"] * imports)
