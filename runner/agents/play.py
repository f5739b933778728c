"""Records or shows a saved agent. See docs/agents.md."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from rich.console import Console

from runner.agents.agent import Agent
from runner.agents.evaluate import episodes_in_training
from runner.agents.human import play_human
from runner.agents.loading import policy_for_env
from runner.agents.pictures import terminal
from runner.agents.pictures.camera import camera_for
from runner.agents.pictures.episodes import BlankCheck, Episode, Viewer, play_episode
from runner.agents.pictures.recording import Recording
from runner.agents.pictures.video_files import write_gif, write_mp4
from runner.config.overrides import parse
from runner.config.saved import checkpoint_config
from runner.config.values import Checker
from runner.devices.global_state import seeded
from runner.envs.batch import Factory
from runner.errors import InputError, unknown
from runner.notices import Notices
from runner.ranges import Range
from runner.storage.checkpoint import read
from runner.storage.output_file import destination
from runner.training.evaluation import FINAL_ENVS, step_limit
from runner.training.run_config import PlayConfig

_PLAY_KEYS = ("seed", "eval.greedy", "eval.max_steps")
_MOVES_PER_SECOND = 2  # in a turn-based game


@dataclass(frozen=True)
class Played:
    path: Path | None  # None with `live` or `human`
    episodes: list[Episode]


def play(
    run: str | os.PathLike[str],
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    live: bool = False,
    human: bool = False,
    episodes: int = 1,
    speed: float = 1,
    seconds: float | None = None,
    width: int | None = None,
    force: bool = False,
    env: Factory | None = None,
    allow_import: bool = False,
) -> Played:
    """Records a saved agent, or shows it in the terminal, as `python -m runner play` does.

    `overrides` are `seed`, `eval.greedy`, `eval.max_steps` and the env's parameters.
    With `human`, you play a turn-based game against the agent, and the episodes are yours.
    """
    checker, notices = Checker(), Notices()
    episodes = checker.check("episodes", episodes, Annotated[int, Range(1, 100)])
    speed = checker.check("speed", speed, Annotated[float, Range(0.01, 1e6)])
    if seconds is not None:
        seconds = checker.check("seconds", seconds, Annotated[float, Range(0.1, 3600)])
    if width is not None:
        width = checker.check("width", width, Annotated[int, Range(16, 2048)])
    checker.report(notices)
    for key in (override.key_or_group for override in parse(overrides)):
        if key not in _PLAY_KEYS and key.partition(".")[0] not in ("env", "curriculum"):
            listed = f"It takes {', '.join(_PLAY_KEYS)} and the env's parameters; see --help too."
            raise unknown("key for play", key, _PLAY_KEYS, listed)
    if human and (live or force or (out, seconds, width, speed) != (None, None, None, 1)):
        raise InputError("--human records nothing. Of the options, it takes only --episodes.")
    if live:
        if force or (out, seconds, width) != (None, None, None):
            raise InputError("--live writes no file. Leave out -o, --seconds, --width and --force.")
        terminal.require_terminal(console := Console())
    checkpoint = read(Path(run))
    if not (live or human):
        target = destination(Path(run), out, "play", (".gif", ".mp4"), force)
        target.require_extra()

    config = checkpoint_config(checkpoint, PlayConfig, overrides, allow_import, notices, env)
    policy = policy_for_env(checkpoint, config)
    if human:
        with seeded(config.seed):
            return Played(None, play_human(policy, config, episodes, notices))
    with seeded(config.seed):
        camera = camera_for(config.env, notices)
    agent = Agent(policy, config.env.label, config.eval.greedy, config.seed)
    # Start at the evaluation's first world, whose random numbers training never saw.
    first = -(-FINAL_ENVS // config.env.agents)
    max_steps = step_limit(config.env, config.eval, episodes_in_training(checkpoint))

    def play_to(viewer: Viewer) -> list[Episode]:
        check = BlankCheck(viewer)
        with seeded(config.seed):
            played = [
                play_episode(
                    agent,
                    camera,
                    check,
                    config.seed,
                    first + number,
                    max_steps,
                    notices,
                    config.env.turn_based,
                )
                for number in range(episodes)
            ]
        if check.blank:
            dummy = os.environ.get("SDL_VIDEODRIVER") == "dummy"
            advice = "Set SDL_VIDEODRIVER=offscreen, not dummy" if dummy else "Check its `render`"
            notices(f"every picture of {config.env.label} is blank, in a single colour. {advice}")
        return played

    rate = (_MOVES_PER_SECOND if config.env.turn_based else camera.steps_per_second) * speed
    if live:
        with terminal.screen(console, rate) as screen:
            return Played(None, play_to(screen))
    played = play_to(recording := Recording(rate, seconds := seconds or 30, width))
    if recording.speedup > 1:
        real = recording.speedup * speed
        notices(f"the video plays at {real:.3g} times real time, to fit --seconds {seconds:g}")
    with target.writing() as path:
        if target.suffix == ".gif":
            write_gif(recording, path, notices)
        else:
            write_mp4(recording, path)
    return Played(target.path, played)
