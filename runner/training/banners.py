"""The first and last lines that a run prints."""

from pathlib import Path

from runner.logging.console import duration, short
from runner.logging.sink import Summary
from runner.notices import counted, shell_line
from runner.storage.run_folder import BEST, CHECKPOINTS
from runner.training.build_parts import Parts
from runner.training.evaluation import Score
from runner.training.job import Job
from runner.training.metrics import EVALUATION, Metric


def first_lines(title: str, job: Job, parts: Parts, steps: int, updates: int) -> str:
    backend = parts.backend
    hardware, ranks = backend.hardware, backend.group.ranks.count
    parameters = sum(weights.numel() for weights in parts.policy.parameters())
    return (
        f"{title}: {steps:,} steps in {counted(updates, 'update')}, {parameters:,} parameters\n"
        f"{backend.name} backend on {hardware}, "
        f"{counted(hardware.threads, 'thread')}, {hardware.instruction_set}"
        + (f", on each of {ranks} ranks ({backend.group.collective})" if ranks > 1 else "")
        + (f"\nrecipe: {job.recipe}" if job.recipe else "")
        + (f"\nresumed at step {job.first_step:,}" if job.resumed else "")
    )


def last_lines(folder: Path, summary: Summary, score: Score | None) -> str:
    lines = [
        f"{summary['status']}: {short(summary['steps'])} steps in "
        f"{duration(summary['train_seconds'])} ({short(summary['steps_per_second'])} steps/s)"
    ]
    if score:
        verdict = {True: ", solved", False: ", not solved", None: ""}[summary["solved"]]
        lines.append(f"evaluation: return {score}{verdict}")
        lines += [f"metrics: {score.metrics_line()}"] if score.metrics else []
    if (best := summary["best"]) and (metric := Metric.named(best["by"])).source == EVALUATION:
        where = f"at step {best['step']:,}, in {folder / CHECKPOINTS / BEST}"
        lines.append(f"best: {metric.name} {best['return']:.5g} {where}")
    return "\n".join([*lines, f"run folder: {folder}"])


def resume_advice(job: Job, folder: Path, step: int) -> str:
    old, new = str(job.folder), str(folder)  # they differ if the folder was renamed
    quote = repr if job.resume_command.startswith("runner.") else lambda path: shell_line([path])
    return f"to resume from step {step:,}: {job.resume_command.replace(quote(old), quote(new))}"
