"""Plays one episode and passes its pictures to a viewer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, cast

import numpy as np

from runner.agents.agent import Agent
from runner.agents.pictures.camera import Camera, Picture
from runner.devices.global_state import let_other_threads_run
from runner.envs.batch import TurnBasedEnvs
from runner.envs.python.envs import closing_envs
from runner.envs.random_play import Step
from runner.notices import counted, ignore_note


@dataclass(frozen=True)
class Episode:
    steps: int
    total_reward: float  # unscaled; the mean over agents if there are several
    finished: bool  # false if eval.max_steps cut it short

    def __str__(self) -> str:
        return f"return {self.total_reward:.5g} in {counted(self.steps, 'step')}"


class Viewer(Protocol):
    def add_step(self, draw: Callable[[], Picture], so_far: Episode) -> None:
        """Is called before each step. The viewer calls `draw` only if it wants the picture."""

    def add_end(self, picture: Picture, episode: Episode) -> None: ...


class BlankCheck:
    """A `Viewer` that passes pictures on, and finds out whether each has just one colour."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self.blank = viewer, True

    def add_step(self, draw: Callable[[], Picture], so_far: Episode) -> None:
        self._viewer.add_step(lambda: self._check(draw()), so_far)

    def add_end(self, picture: Picture, episode: Episode) -> None:
        self._viewer.add_end(self._check(picture), episode)

    def _check(self, picture: Picture) -> Picture:
        self.blank = self.blank and bool((picture == picture[0, 0]).all())
        return picture


def play_episode(
    agent: Agent,
    camera: Camera,
    viewer: Viewer,
    seed: int,
    world: int,
    max_steps: int,
    notice: Callable[[str], None] = ignore_note,
    turn_based: bool = False,
) -> Episode:
    with closing_envs(camera.start(seed, world), notice) as envs:
        space, last = envs.spaces.actions, Step.zeros(envs)
        masks = np.ones((envs.count, space.mask_size), np.bool_)
        envs.observe(observations := last.observations)
        agent.reset()
        total = 0.0
        for step in range(max_steps):
            let_other_threads_run()
            if space.masked:
                envs.mask(masks)
            # Such a camera cannot draw after the last step, so it draws before every step.
            before = camera.picture(observations[0]) if not camera.draws_ends else None
            draw = partial(camera.picture, observations[0]) if before is None else before.view
            viewer.add_step(draw, Episode(step, total, False))
            waiting = None
            if turn_based:
                cast(TurnBasedEnvs, envs).to_move(mover := np.zeros(1, np.int64))
                waiting = np.arange(envs.count) != mover
            actions = agent.act_on_rows(observations, masks, waiting=waiting)
            envs.step(actions, *vars(last).values())
            total += float(last.rewards.mean(dtype=np.float64))
            ended = last.terminated | last.truncated
            if ended.all() and (envs.unfinished is None or not envs.unfinished.any()):
                end = camera.picture(last.final_observations[0], True) if before is None else before
                viewer.add_end(end, episode := Episode(step + 1, total, True))
                return episode
            agent.reset(ended)
        viewer.add_end(camera.picture(observations[0]), episode := Episode(max_steps, total, False))
        return episode
