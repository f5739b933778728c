"""Runs one launch of a sweep: builds its parts, searches, and writes the results."""

import json
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from runner import __version__
from runner.config.saved import outside_code
from runner.config.schema import check_run
from runner.config.trees import with_values
from runner.errors import RunnerError, TrainingError
from runner.launch.init_from import initial_policy
from runner.launch.jobs import gpus_to_share
from runner.launch.workers import LocalWorkers
from runner.logging.console import duration
from runner.notices import Notices, counted, ignore_note, runner_line, say
from runner.search import folder as files
from runner.search import pruning
from runner.search.console import Progress, last_lines, verdict
from runner.search.databases import Database, Postgres, Sqlite
from runner.search.definition import Definition
from runner.search.file import FORMAT_VERSION
from runner.search.finalists import standings
from runner.search.loop import Loop, Workers
from runner.search.objective import describe, front, ranked, values
from runner.search.ray_workers import RayWorkers
from runner.search.result import SweepResult
from runner.search.sampling import Sampler
from runner.search.schedule import Schedule
from runner.search.study import Study, quiet_optuna
from runner.search.trials import Order, Thresholds, Trial
from runner.storage import run_folder
from runner.storage.run_folder import locked, refusing_unwritable, write_atomically
from runner.training.preflight import make_plan

Status = Literal["running", "finished", "stopped", "failed"]

_TASK = "runner.search.running:carry_out"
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
            run_folder.write_json(folder / files.DEFINITION, definition.plain())
        schedule = Schedule(definition, study, sampler, workers.count, started, notices)
        return _Sweep(definition, folder, study, schedule, workers, notices).run()


def _workers(definition: Definition, notices: Notices) -> Workers:
    settings, tree = definition.settings, definition.tree
    if settings.ray:  # the cluster's hardware may differ from this machine's
        config = check_run(tree, ignore_note).config
        return RayWorkers(settings.ray, settings.workers, config.threads, tree, notices)
    plan = make_plan(check_run(tree, ignore_note).config, notices)
    initial_policy(plan, tree, ignore_note)
    return LocalWorkers(_TASK, settings.workers, plan.config.threads, gpus_to_share(plan), notices)


@dataclass
class _Sweep:
    definition: Definition
    folder: Path
    study: Study
    schedule: Schedule
    workers: Workers
    notices: Notices

    def __post_init__(self) -> None:
        self.settings = self.definition.settings
        self._console = self.definition.tree["log"]["console"]
        self._say = ignore_note if self._console == "quiet" else say
        self._summary_due = 0.0

    def run(self) -> SweepResult:
        try:
            self._introduce()
            self._search()
            with self.study.lock():
                return self._conclude()
        except BaseException as error:
            reason = str(error) if isinstance(error, RunnerError) else repr(error)
            with ExitStack() as stack:
                with suppress(TrainingError):  # the database may be what has failed
                    stack.enter_context(self.study.lock())
                if isinstance(error, KeyboardInterrupt):
                    self._write_summary("stopped")
                else:
                    self._write_summary("failed", reason)
            say(f"to resume: {self._resume_command()}", stderr=True)
            raise

    def _introduce(self) -> None:
        settings, definition = self.settings, self.definition
        aim = describe(settings.objective, settings.target)
        budget = [counted(settings.trials, "trial")] if settings.trials else []
        budget += [duration(settings.timeout)] if settings.timeout else []
        label = check_run(definition.tree, ignore_note).config.env.label
        self._say(
            f"sweep {definition.name} on {label}: {aim}, "
            f"over {counted(len(definition.space), 'key')}\n"
            f"{' or '.join(budget)} by {settings.sampler}, on {self.workers.description}\n"
            f"sweep folder: {self.folder}"
        )
        if self.study.trials:
            self._say(f"the study has {counted(len(self.study.trials), 'trial')} already")

    def _search(self) -> None:
        with self.study.lock():
            if self.schedule.is_over():
                self.notices("the budget is used up. Raise sweep.trials or sweep.timeout for more")
                return
            self._write_summary("running")
        with closing(Progress(self._console, self.schedule)) as progress:

            def show(ended: list[Trial]) -> None:
                progress.show(ended)
                if time.monotonic() > self._summary_due:
                    self._write_summary("running")

            Loop(self.schedule, self.workers, self._order_for, show, self.notices).run()

    def _order_for(self, trial: Trial) -> Order:
        tree = self.definition.tree_for(trial.params)
        own: dict[str, Any] = {"seed": trial.seed, "threads": self.workers.threads}
        own |= {"log.console": "quiet", "log.curve": False}
        if (wandb := tree["wandb"])["mode"] != "disabled":
            own["wandb.group"] = wandb["group"] or self._wandb_group()
            own["wandb.name"] = f"{wandb['name'] or self.definition.name} {trial.name}"
        thresholds = Thresholds()
        if trial.finalist is None:
            thresholds = pruning.thresholds(self.study.trials, self.settings)
        recipe = self.definition.base_for(trial.params).recipe
        return Order(with_values(tree, own), self.folder / trial.folder, thresholds, recipe)

    def _wandb_group(self) -> str:
        if self.study.database.shared:  # each launch may have its own folder
            return self.definition.study_name
        return " ".join([self.definition.name, "/".join(self.folder.parts[-2:])])[:_LONGEST_GROUP]

    def _conclude(self) -> SweepResult:
        summary, folder = self._summary("finished"), self.folder
        if summary["best"] is None:
            failed = [trial for trial in self.study.trials if trial.state == "failed"]
            raise TrainingError(
                f"no trial finished. Trial {failed[0].number} failed: {failed[0].outcome.reason}"
                if failed
                else "no trial finished in time. Raise sweep.timeout, or lower total_steps."
            )
        about = self._assess_winner(summary)
        params = self.study.trials[summary["best"]].params
        tree = check_run(self.definition.tree_for(params), ignore_note).tree
        summary["notices"] = list(self.notices.notes)
        # The whole config is written, so that a later change of a recipe or default has no effect.
        text = run_folder.config_text(tree, f"Trial {summary['best']} of its sweep: {about}.")
        try:
            write_atomically(folder / files.BEST, text)
            self._save(summary)
        except OSError as error:
            raise TrainingError(f"cannot write to {folder}: {error.strerror}.") from None
        self._say("\n".join(last_lines(summary)))
        self._say(f"to train it: {runner_line(f'config={folder / files.BEST}')}")
        return SweepResult(folder, folder / files.BEST, params, summary)

    def _assess_winner(self, summary: dict[str, Any]) -> str:
        """Announces any doubts about the winner, and returns a description of its result."""
        if not summary["finalists"]:
            why = "every finalist's run failed" if self.settings.finalists else "sweep.finalists=0"
            self.notices(f"the winner is chosen by one run, which may be luck: {why}")
            return "it has not run on fresh seeds"
        winner = summary["finalists"][0]
        if self.settings.objective == "time" and not winner["reached"]:
            self.notices("no finalist reaches the target, so the best score wins")
        elif self.settings.objective == "time" and winner["reached"] < len(winner["seeds"]):
            self.notices("no finalist reaches the target on every seed. Try more sweep.finalists")
        return f"on fresh seeds, {verdict(winner, summary['target'])}"

    def _summary(self, status: Status, error: str | None = None) -> dict[str, Any]:
        """Returns the content of sweep.json."""
        settings, trials = self.settings, self.study.trials
        finalists = standings(trials, self.study.reruns, settings)
        leaders = [each.number for each in finalists or ranked(trials, settings)[:1]]
        # Another launch's trials may be in another folder.
        here = {f"trials/{path.name}" for path in (self.folder / "trials").glob("*")}

        def row(trial: Trial) -> dict[str, Any]:
            valued = trial.state == "finished" and settings.objective != "front"
            return {
                "number": trial.number,
                "state": trial.state,
                "reason": trial.outcome.reason,
                "params": trial.params,
                "seed": trial.seed,
                "score": trial.outcome.score,
                "seconds": trial.outcome.seconds,
                "wall_seconds": None if trial.state == "running" else trial.wall_seconds,
                "ended_at": None if trial.state == "running" else trial.ended_at,
                "value": values(trial, settings)[0] if valued else None,
                "folder": trial.folder if trial.folder in here else None,
            }

        return {
            "format_version": FORMAT_VERSION,
            "runner_version": __version__,
            "name": self.definition.name,
            "status": status,
            "error": error,
            "objective": settings.objective,
            "target": settings.target,
            "sampler": settings.sampler,
            "seconds": self.schedule.clock(),
            "space": self.definition.plain_space(),
            "trials": list(map(row, trials)),
            "front": [trial.number for trial in front(trials)],
            "finalists": list(map(asdict, finalists)),
            "best": leaders[0] if leaders else None,
            "notices": list(self.notices.notes),
        }

    def _save(self, summary: dict[str, Any]) -> None:
        text = json.dumps(summary, allow_nan=False)  # an indent would make json take its slow path
        write_atomically(self.folder / files.SUMMARY, text.encode() + b"\n")

    def _write_summary(self, status: Status, error: str | None = None) -> None:
        start = time.monotonic()
        try:
            self._save(self._summary(status, error))
        except OSError as fault:  # the study still has everything
            self.notices(f"{files.SUMMARY} could not be written: {fault.strerror}")
        cost = time.monotonic() - start
        self._summary_due = start + max(_SECONDS_BETWEEN_SUMMARIES, cost / _SUMMARY_SHARE)

    def _resume_command(self) -> str:
        imports = any(any(outside_code(tree)) for tree in self.definition.variants())
        return runner_line("resume", str(self.folder), *["--allow-import"] * imports)
