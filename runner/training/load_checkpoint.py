"""Restores a run's newly built parts from a checkpoint."""

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from runner import __version__
from runner.devices.group import Group
from runner.devices.ranks import Ranks
from runner.envs.crash_test import crash_signal
from runner.errors import DamageError, InputError
from runner.notices import counted
from runner.self_play.versus import Versus
from runner.storage import tensor_file
from runner.storage.checkpoint import Checkpoint
from runner.storage.tensor_file import chunks, empty_bytes, fill
from runner.training import save_checkpoint as saving
from runner.training.build_parts import Parts
from runner.training.recorder import Progress


def require_same_ranks(checkpoint: Checkpoint, ranks: Ranks) -> None:
    saved = len((checkpoint.training or {}).get("ranks", ()))
    if saved != ranks.count:
        way = f"under torchrun with {saved} in all" if saved > 1 else "without torchrun"
        raise InputError(
            f"{checkpoint.path} holds the state of {counted(saved, 'rank')}, and not of "
            f"{ranks.count}. Resume it {way}, or start a new run with init_from=RUN."
        )


def device_kind(checkpoint: Checkpoint) -> str | None:
    """Returns the kind of device that trained, from the text of `save_checkpoint.arithmetic`."""
    found = re.search(r"backend on ([a-z]+)", str((checkpoint.training or {}).get("arithmetic")))
    return found[1] if found else None


def _why_episodes_restart(checkpoint: Checkpoint, tree: Mapping[str, Any]) -> str | None:
    """A native env is saved as raw bytes, which only the same code can read."""
    if (checkpoint.training or {}).get("env_failed"):
        return "the env had failed when the checkpoint was saved"
    if not any(name.startswith("rank0.env.") for name in checkpoint.entries):
        return "the state of a Python env cannot be saved"
    if checkpoint.runner_version != __version__:
        return f"runner {checkpoint.runner_version} saved the envs, and this is {__version__}"
    if checkpoint.tree["env"].get("source_sha256") != tree["env"].get("source_sha256"):
        return "the env's code has changed"
    return None


def env_seed(checkpoint: Checkpoint, tree: Mapping[str, Any]) -> int | None:
    """Returns a new seed if episodes restart, so that the first episodes are not replayed."""
    if not _why_episodes_restart(checkpoint, tree):
        return None
    sequence = np.random.SeedSequence([tree["seed"], checkpoint.step])
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def restore(
    checkpoint: Checkpoint, tree: Mapping[str, Any], parts: Parts, notice: Callable[[str], None]
) -> Progress:
    backend, group = parts.backend, parts.backend.group
    try:
        training: Any = checkpoint.training
        before, own = training["arithmetic"], training["ranks"][group.ranks.index]
        counters = dict(own["progress"])
        counters.pop("read_updates", None)  # older checkpoints have it
        progress, in_flight = Progress(**counters), list(own["in_flight"])
        backend.meters.seconds.update(own["seconds_by_step"])
        backend.meters.episodes.update(own["episodes"])
    except (LookupError, TypeError, ValueError) as error:
        raise DamageError(f"{checkpoint.path} is damaged ({error!r}).") from None

    learner, episodes = saving.learner_state(parts), saving.episode_state(parts)
    if problem := _first_mismatch(checkpoint, learner, group):
        raise InputError(
            f"{checkpoint.path} does not fit this code: {problem}. "
            "To take only the policy, start a run with init_from=RUN."
        )
    restart = _why_episodes_restart(checkpoint, tree) or _first_mismatch(
        checkpoint, episodes, group
    )
    _read_into(learner if restart else learner | episodes, checkpoint, group)
    checkpoint.restore(parts.policy)
    torch.set_rng_state(learner["random"])
    if restart:
        notice(f"the unfinished episodes restart, because {restart}")
        getattr(parts.algo, "restart_episodes", lambda: None)()
    else:
        _require_sound_envs(checkpoint, parts)
        if any(in_flight):
            for actor, totals in zip(backend.actors, in_flight, strict=True):
                actor.restore(totals)
    if group.ranks.leads and before != (now := saving.arithmetic(backend)):
        notice(f"the run moves from {before} to {now}, which rounds differently")
    return progress


def _require_sound_envs(checkpoint: Checkpoint, parts: Parts) -> None:
    """A `runner.Env` checks its own array bounds, and so needs no crash test."""
    if checkpoint.tree["env"].get("compile") is not None:
        return
    if name := crash_signal(parts.envs.inner if isinstance(parts.envs, Versus) else parts.envs):
        raise InputError(
            f"the env states in {checkpoint.path} crash the env's code, with {name}. Resume from "
            "an earlier checkpoint, or start a new run with init_from=RUN."
        )


def _first_mismatch(checkpoint: Checkpoint, own: saving.Tensors, group: Group) -> str | None:
    for name, (_, tensor) in saving.for_all_ranks(own, group.ranks.count).items():
        if (stored := checkpoint.entries.get(name)) != (needed := tensor_file.Entry.of(tensor)):
            return f"{name} is {stored or 'missing'} there, and {needed} here"
    return None


def _read_into(own: saving.Tensors, checkpoint: Checkpoint, group: Group) -> None:
    with tensor_file.opened(checkpoint.path) if group.ranks.leads else nullcontext() as file:
        for name, (owner, tensor) in saving.for_all_ranks(own, group.ranks.count).items():
            if file:
                for chunk, data in zip(chunks(tensor), file.read(name, tensor), strict=True):
                    group.send(data, owner) if owner else fill(chunk, data)
            elif owner == group.ranks.index:
                for chunk in chunks(tensor):
                    fill(chunk, group.receive(empty_bytes(chunk), 0))
