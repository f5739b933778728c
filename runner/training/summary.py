"""The fields of summary.json. docs/runs.md says what each means."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from runner import __version__
from runner.devices.limits import peak_memory
from runner.storage.checkpoint import weights_sha256
from runner.storage.run_folder import FORMAT_VERSION
from runner.training.build_parts import Parts
from runner.training.evaluation import Score
from runner.training.loop import Loop
from runner.training.preflight import Plan
from runner.training.progress import Progress
from runner.training.save_checkpoint import Saver


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "stopped", "failed"]
    ended_by: str
    score: Score | None = None
    error: str | None = None
    weights_by_rank: list[str] | None = None


def summarise(
    outcome: Outcome, plan: Plan, parts: Parts, progress: Progress, loop: Loop, saver: Saver
) -> dict[str, Any]:
    backend, hardware, score = parts.backend, parts.backend.hardware, outcome.score
    # The CPU's kernels are float32 alone. A GPU's graphs keep the precision that was chosen.
    by_kernels = hardware.learner.on_host and backend.chosen.get("gradient") == "fused"
    target = plan.config.env.solved_at
    return {
        "format_version": FORMAT_VERSION,
        "runner_version": __version__,
        "status": outcome.status,
        "ended_by": outcome.ended_by,
        "error": outcome.error,
        "eval_return": score.mean if score else None,
        "solved": score.mean >= target if score and target is not None else None,
        "eval": asdict(score) if score else None,
        "best": saver.best.written,
        "steps": progress.steps,
        "calibration_steps": progress.calibration_steps,
        "train_seconds": progress.seconds,
        "steps_per_second": progress.steps / progress.seconds if progress.steps else 0.0,
        "trace_seconds": backend.trace_seconds,
        "seconds_by_step": loop.recorder.step_seconds(),
        "checkpoint_step": saver.saved_step,
        "checkpoints": progress.checkpoints,
        "checkpoint_seconds": progress.checkpoint_seconds,
        "backend": backend.name,
        "backend_by_step": backend.chosen,
        "device": str(hardware.learner.device),
        "inference_device": str(hardware.actor.device),
        "precision": "float32" if by_kernels else hardware.learner.precision,
        "ranks": plan.ranks.count,
        "collective": backend.group.collective,
        "threads": hardware.threads,
        "instruction_set": hardware.instruction_set,
        "parameters": sum(weights.numel() for weights in parts.policy.parameters()),
        "operations_per_step": plan.cost.operations_per_step,
        "peak_memory_bytes": peak_memory(),
        "device_memory_bytes": loop.device_memory,
        "weights_sha256": weights_sha256(parts.policy),
        "weights_sha256_by_rank": outcome.weights_by_rank,
    }
