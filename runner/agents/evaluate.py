"""Evaluates a saved run, for `runner.evaluate` and the `eval` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.agents.loading import policy_for_env
from runner.backends.backend import Backend
from runner.config.saved import checkpoint_config
from runner.devices.compute import torch_defaults
from runner.envs.batch import Factory
from runner.errors import InputError
from runner.notices import Notices, progress_lines
from runner.self_play.config import AUTO
from runner.storage.checkpoint import Checkpoint, read
from runner.training.evaluation import Score, evaluate
from runner.training.hardware_options import acting_hardware
from runner.training.opponents import evaluation_match
from runner.training.run_config import PlayConfig


def episodes_in_training(checkpoint: Checkpoint) -> int:
    """Returns how many episodes had ended, or 0 if the checkpoint does not say."""
    training: Any = checkpoint.training
    try:
        return int(training["ranks"][0]["progress"]["episodes"])
    except (LookupError, TypeError, ValueError):
        return 0


def evaluate_run(
    run: Path, overrides: Sequence[str], factory: Factory | None, allow_import: bool
) -> Score:
    checkpoint, notices = read(run), Notices()
    config = checkpoint_config(checkpoint, PlayConfig, overrides, allow_import, notices, factory)
    if config.eval.episodes == 0:
        raise InputError("eval.episodes is 0. Give a count, as in eval.episodes=256.")
    if config.device.name == "fastest":
        raise InputError("device=fastest times training. To evaluate, use auto or name a device.")
    saved_opponent = checkpoint.tree.get("opponents", {}).get("eval", AUTO)
    if not config.has_opponents and config.opponents.eval != saved_opponent:
        raise InputError("opponents.eval is for self-play and turn-based games. Use `tournament`.")
    config.env.check(notices)
    policy = policy_for_env(checkpoint, config)
    backend = Backend(config.backend, acting_hardware(config, notices, policy), notices)
    episodes = episodes_in_training(checkpoint)
    with torch_defaults():
        return evaluate(
            policy,
            config.env,
            config.eval,
            config.seed,
            backend,
            notices,
            episodes,
            progress_lines(),
            evaluation_match(config),
        )
