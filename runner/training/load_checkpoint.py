"""Puts newly built parts into the state that a checkpoint holds."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from runner import __version__
from runner.backends.backend import Backend
from runner.devices.ranks import Ranks
from runner.errors import DamageError, InputError
from runner.notices import counted
from runner.storage.checkpoint import Checkpoint
from runner.training import state
from runner.training.build_parts import Parts
from runner.training.progress import Progress


def arithmetic(backend: Backend) -> str:
    """What must stay as it is for a resume to give the same bits."""
    hardware = backend.hardware
    on_host = hardware.learner.on_host and hardware.actor.on_host
    # A GPU may give up a graph later, which changes the backend's name and no bits.
    name = backend.name if on_host else backend.wanted
    text = f"the {name} backend on {hardware}, {hardware.instruction_set}"
    if name == "fused" and on_host:
        return text
    return f"{text}, {hardware.learner.precision}, threads={hardware.threads}"


def require_same_ranks(checkpoint: Checkpoint, ranks: Ranks) -> None:
    saved = len((checkpoint.training or {}).get("ranks", ()))
    if saved != ranks.count:
        way = f"under torchrun with {saved} in all" if saved > 1 else "without torchrun"
        raise InputError(
            f"{checkpoint.path} holds the state of {counted(saved, 'rank')}, and not of "
            f"{ranks.count}. Resume it {way}, or start a new run with init_from=RUN."
        )


def _why_episodes_restart(checkpoint: Checkpoint, tree: Mapping[str, Any]) -> str | None:
    """A native env's state is its bytes, which mean nothing to other code."""
    if not any(name.startswith("rank0.env.") for name in checkpoint.entries):
        return "the state of an env that Python steps cannot be saved"
    if checkpoint.runner_version != __version__:
        return f"runner {checkpoint.runner_version} saved the envs, and this is {__version__}"
    if checkpoint.tree["env"].get("source_sha256") != tree["env"].get("source_sha256"):
        return "the env's header has changed"
    return None


def env_seed(checkpoint: Checkpoint, tree: Mapping[str, Any]) -> int | None:
    """A new one where episodes restart, or each resume would play the run's first ones again."""
    if not _why_episodes_restart(checkpoint, tree):
        return None
    sequence = np.random.SeedSequence([tree["seed"], checkpoint.step])
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def restore(
    checkpoint: Checkpoint, tree: Mapping[str, Any], parts: Parts, notice: Callable[[str], None]
) -> Progress:
    """Every rank calls it. It sets torch's random state too."""
    backend, group = parts.backend, parts.backend.group
    try:
        training: Any = checkpoint.training
        before, own = training["arithmetic"], training["ranks"][group.ranks.index]
        progress, in_flight = Progress(**own["progress"]), list(own["in_flight"])
        backend.meters.seconds.update(own["seconds_by_step"])
        backend.meters.episodes.update(own["episodes"])
    except (LookupError, TypeError, ValueError) as error:
        raise DamageError(f"{checkpoint.path} is damaged ({error!r}).") from None

    learning, playing = state.learning_state(parts), state.playing_state(parts)
    restart = _why_episodes_restart(checkpoint, tree) or state.misfit(checkpoint, playing, group)
    state.restore(checkpoint, learning if restart else learning | playing, group)
    checkpoint.restore(parts.policy)
    torch.set_rng_state(learning["random"])
    if restart:
        notice(f"the episodes that were under way restart, because {restart}")
        getattr(parts.algo, "restart_episodes", lambda: None)()
    elif any(in_flight):
        for actor, totals in zip(backend.actors, in_flight, strict=True):
            actor.go_on(totals)
    if group.ranks.leads and before != arithmetic(backend):
        notice(f"the run moves from {before} to {arithmetic(backend)}, which rounds differently")
    return progress
