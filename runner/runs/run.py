"""A run from start to end: train, save, evaluate, and account for it however it ends."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner import __version__
from runner.backends.backend import Backend
from runner.devices.compute import torch_defaults
from runner.devices.group import Group
from runner.devices.limits import peak_memory
from runner.errors import EnvError
from runner.notices import Notices, say, unsaid
from runner.runs import checkpoint
from runner.runs.curve import draw_curve
from runner.runs.evaluation import Score, evaluate
from runner.runs.fastest import settle_hardware
from runner.runs.folder import FORMAT_VERSION, METRICS, release, write_summary
from runner.runs.loop import Callback, Loop
from runner.runs.parts import build_parts
from runner.runs.plan import Plan
from runner.runs.policy import seeded
from runner.runs.result import Result
from runner.runs.sinks.console import LiveSink, PlainSink, duration, short
from runner.runs.sinks.jsonl import JsonlSink
from runner.runs.sinks.sink import Sink
from runner.runs.sinks.wandb import WandbSink


def run(
    plan: Plan,
    tree: Mapping[str, Any],
    folder: Path,
    notices: Notices,
    group: Group,
    callback: Callback | None = None,
) -> Result:
    """`tree` is the config as plain data, to be stored; `folder` is already claimed."""
    with torch_defaults():
        try:
            ready = _Run(plan, tree, folder, notices, group)
        except BaseException:
            if plan.ranks.leads:
                release(folder)
            raise
        return ready.execute(callback)


class _Run:
    """Every rank trains. The leader alone prints, writes and evaluates."""

    def __init__(
        self, plan: Plan, tree: Mapping[str, Any], folder: Path, notices: Notices, group: Group
    ) -> None:
        self._plan, self._config = plan, plan.config
        self._tree = tree
        self._folder = folder
        self._notices = notices
        self._group = group
        self._hardware = hardware = settle_hardware(plan, notices)
        group.agree_on_collective(hardware.collective, hardware.learner.device)
        self._parts = build_parts(plan, hardware, group, notices)
        self._rank_weights: list[str] | None = None
        self._loop = Loop(self._parts, plan.config.total_steps, plan.config.log.interval)
        self._parameters = sum(weights.numel() for weights in self._parts.policy.parameters())
        self._title = f"{self._config.algo.target.__name__} on {self._config.env.label}"
        self._sinks: list[Sink] = []
        self._say = unsaid if self._config.log.console == "quiet" else say

    def execute(self, callback: Callback | None) -> Result:
        score, leads = None, self._plan.ranks.leads
        try:
            self._pass_on_notices()
            if leads:
                self._open_sinks()
            # Seeded for a network that draws random numbers itself, as dropout does.
            with closing(self._parts.envs), seeded(self._config.seed + self._plan.ranks.index):
                self._loop.run(self._sinks, callback)
            if self._loop.steps < self._loop.total_steps:
                self._notices(f"the callback ended the training at step {self._loop.steps:,}")
            self._pass_on_notices()
            self._rank_weights = self._group.gather(checkpoint.weights_sha256(self._parts.policy))
            if leads:
                self._save()
                score = self._evaluate()
        except KeyboardInterrupt:
            if leads:
                self._save()
            self._end("stopped", None)
            raise
        except Exception as error:
            if leads and isinstance(error, EnvError):
                self._save()
            self._end("failed", None, str(error))
            raise
        summary = self._end("finished", score)
        return Result(self._folder, summary["eval_return"], summary)

    def _pass_on_notices(self) -> None:
        for rank, said in enumerate(self._group.gather(list(self._notices.said))):
            for text in said:
                if self._plan.ranks.leads and text not in self._notices.said:
                    self._notices(f"rank {rank}: {text}")

    def _open_sinks(self) -> None:
        config, hardware, steps = self._config, self._hardware, self._loop.total_steps
        ranks = self._plan.ranks.count
        self._sinks.append(JsonlSink(self._folder / METRICS))
        if config.wandb.mode != "disabled":
            self._sinks.append(WandbSink(config.wandb, self._tree, self._folder, self._notices))
        self._say(
            f"{self._title}, seed {config.seed}: {steps:,} steps "
            f"in {self._loop.updates:,} updates, {self._parameters:,} parameters\n"
            f"{self._parts.backend.name} backend on {hardware}, "
            f"{hardware.threads} thread{'s' * (hardware.threads > 1)}, {hardware.instruction_set}"
            + (f", on each of {ranks} ranks ({self._group.collective})" if ranks > 1 else "")
        )
        terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        if config.log.console == "live" or (config.log.console == "auto" and terminal):
            self._sinks.append(LiveSink(steps))
        elif config.log.console != "quiet":
            self._sinks.append(PlainSink(steps))

    def _save(self) -> None:
        parts = self._parts
        checkpoint.save(
            self._folder, self._loop.steps, self._tree, parts.policy, parts.algo.state()
        )

    def _evaluate(self) -> Score | None:
        config = self._config
        if config.eval.episodes == 0:
            return None
        backend = Backend(config.backend, self._hardware.for_acting(), self._notices)
        return evaluate(
            self._parts.policy, config.env, config.eval, config.seed, backend, self._notices
        )

    def _end(self, status: str, score: Score | None, error: str | None = None) -> dict[str, Any]:
        summary = self._summary(status, score, error)
        if not self._plan.ranks.leads:
            return summary
        write_summary(self._folder, summary)
        for sink in reversed(self._sinks):
            sink.close(summary)
        self._say(
            f"{status}: {short(summary['steps'])} steps in {duration(summary['train_seconds'])} "
            f"({short(summary['steps_per_second'])} steps/s)"
            + (f"\nevaluation: return {score}" if score else "")
            + {True: ", solved", False: ", not solved", None: ""}[summary["solved"]]
            + f"\nrun folder: {self._folder}"
        )
        # A failure's message must not wait for it: torchrun soon kills the ranks that are left.
        if self._config.log.curve and summary["steps"] and status != "failed":
            draw_curve(self._folder, self._title, summary)
        return summary

    def _summary(self, status: str, score: Score | None, error: str | None) -> dict[str, Any]:
        loop, hardware, backend = self._loop, self._hardware, self._parts.backend
        fused_fit = backend.chosen.get("gradient") == "fused"
        target = self._config.env.solved_at
        return {
            "format_version": FORMAT_VERSION,
            "runner_version": __version__,
            "status": status,
            "error": error,
            "eval_return": score.mean if score else None,
            "solved": score.mean >= target if score and target is not None else None,
            "eval": asdict(score) if score else None,
            "steps": loop.steps,
            "calibration_steps": loop.calibration_steps,
            "train_seconds": loop.seconds,
            "steps_per_second": loop.steps / loop.seconds if loop.steps else 0.0,
            "seconds_by_step": loop.step_seconds(),
            "backend": backend.name,
            "backend_by_step": backend.chosen,
            "device": str(hardware.learner.device),
            "inference_device": str(hardware.actor.device),
            "precision": "float32" if fused_fit else hardware.learner.precision,
            "ranks": self._plan.ranks.count,
            "collective": self._group.collective,
            "threads": hardware.threads,
            "instruction_set": hardware.instruction_set,
            "parameters": self._parameters,
            "operations_per_step": self._plan.cost.operations_per_step,
            "peak_memory_bytes": peak_memory(),
            "device_memory_bytes": loop.device_memory,
            "weights_sha256": checkpoint.weights_sha256(self._parts.policy),
            "weights_sha256_by_rank": self._rank_weights,
            "notices": list(self._notices.said),
        }
