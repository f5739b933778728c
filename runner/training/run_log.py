"""All that a run shows of itself: its first and last lines, its records, summary and curve."""

from collections.abc import Callable, Mapping
from typing import Any

from runner.errors import TrainingError
from runner.logging.console import LiveSink, PlainSink, duration, is_live, short
from runner.logging.fanout import Fanout
from runner.logging.jsonl import JsonlSink
from runner.logging.learning_curve import draw_curve
from runner.logging.sink import Record
from runner.logging.tensorboard import TensorBoardSink
from runner.logging.wandb import in_background
from runner.notices import say, unsaid
from runner.storage.run_folder import BEST, CHECKPOINTS, CURVE, METRICS, SUMMARY, write_json
from runner.training.build_parts import Parts
from runner.training.evaluation import Score
from runner.training.job import Job
from runner.training.progress import Progress
from runner.training.run_config import RunConfig


class Report:
    """The leader alone opens and closes it; on the other ranks it takes records and drops them."""

    def __init__(self, config: RunConfig, job: Job, notice: Callable[[str], None]) -> None:
        self._config, self._job, self._notice = config, job, notice
        self._title = f"{config.algo.target.__name__} on {config.env.label}"
        self._say = unsaid if config.log.console == "quiet" else say
        self._sinks = Fanout(notice)
        self._metrics: JsonlSink | None = None

    def open(self, parts: Parts, progress: Progress, steps: int, updates: int) -> None:
        config, job, backend = self._config, self._job, parts.backend
        self._sinks.open(METRICS, self._open_metrics)
        if config.wandb.mode != "disabled":
            self._sinks.open(
                "W&B",
                lambda: in_background(config.wandb, job.tree, job.folder, self._notice, self._say),
            )
        if config.log.tensorboard:
            self._sinks.open("TensorBoard", lambda: TensorBoardSink(job.folder, job.first_step))
        hardware, ranks = backend.hardware, backend.group.ranks.count
        parameters = sum(weights.numel() for weights in parts.policy.parameters())
        self._say(
            f"{self._title}, seed {config.seed}: {steps:,} steps "
            f"in {updates:,} updates, {parameters:,} parameters\n"
            f"{backend.name} backend on {hardware}, "
            f"{hardware.threads} thread{'s' * (hardware.threads > 1)}, {hardware.instruction_set}"
            + (f", on each of {ranks} ranks ({backend.group.collective})" if ranks > 1 else "")
            + (f"\nrecipe: {job.recipe}" if job.recipe else "")
            + (f"\nresumed at step {job.resumed.step:,}" if job.resumed else "")
        )
        if config.log.console != "quiet":
            first = progress.steps, progress.seconds
            self._sinks.open("the console", lambda: self._console()(steps, first))

    def _open_metrics(self) -> JsonlSink:
        self._metrics = JsonlSink(self._job.folder / METRICS, self._notice)
        return self._metrics

    def _console(self) -> type[LiveSink | PlainSink]:
        return LiveSink if is_live(self._config.log.console) else PlainSink

    def log(self, record: Record) -> None:
        self._sinks.log(record)

    def sync(self) -> None:
        if self._metrics:
            self._metrics.sync()

    def close(self, summary: Mapping[str, Any], score: Score | None, hurry: bool) -> None:
        """In a `hurry` it draws no curve: the user waits, or torchrun is about to kill the rank."""
        folder, unwritten = self._job.folder, None
        try:
            write_json(folder / SUMMARY, summary)
        except OSError as error:
            unwritten = f"cannot write {folder / SUMMARY}: {error.strerror}"
        self._sinks.close(summary)
        self._say(self._last_lines(summary, score))
        if advice := self._advice(summary):
            say(advice, stderr=True)
        if unwritten and summary["status"] == "finished":
            raise TrainingError(
                f"{unwritten}. The checkpoint is safe; a resume writes the summary."
            )
        if unwritten:
            self._notice(unwritten)
        if self._config.log.curve and summary["steps"] and not hurry:
            try:
                draw_curve(folder, self._title, summary)
            except (OSError, ValueError) as error:
                self._notice(f"{CURVE} could not be drawn: {error}")

    def _last_lines(self, summary: Mapping[str, Any], score: Score | None) -> str:
        folder, best = self._job.folder, summary["best"]
        lines = [
            f"{summary['status']}: {short(summary['steps'])} steps in "
            f"{duration(summary['train_seconds'])} ({short(summary['steps_per_second'])} steps/s)"
        ]
        if score:
            verdict = {True: ", solved", False: ", not solved", None: ""}[summary["solved"]]
            lines.append(f"evaluation: return {score}{verdict}")
        if best and best["by"] == "eval_return":
            where = f"at step {best['step']:,}, in {folder / CHECKPOINTS / BEST}"
            lines.append(f"best: return {best['return']:.5g} {where}")
        return "\n".join([*lines, f"run folder: {folder}"])

    def _advice(self, summary: Mapping[str, Any]) -> str | None:
        step, command = summary["checkpoint_step"], self._job.resume_command
        if summary["status"] == "failed":
            return f"to go on from the last good checkpoint, at step {step:,}: {command}" * bool(
                step
            )
        if summary["status"] == "stopped" or summary["ended_by"] == "time":
            return f"to go on from step {step:,}: {command}"
        return None
