"""Lets a person play a turn-based game against a saved agent, in the terminal."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from rich.console import Console

from runner.agents.pictures.camera import Camera, camera_for
from runner.agents.pictures.episodes import Episode
from runner.agents.pictures.terminal import as_text
from runner.backends.backend import Backend
from runner.backends.steps import ActionKey
from runner.envs.batch import Flags, Floats, Rows, Spaces
from runner.envs.python.envs import closing_envs
from runner.envs.random_play import Step
from runner.errors import InputError
from runner.extension import native
from runner.notices import ignore_note
from runner.policies.policy import Policy
from runner.self_play.players import NetworkPlayer, Player
from runner.self_play.versus import Lineup, Versus
from runner.training.hardware_options import acting_hardware
from runner.training.run_config import PlayConfig

_PICTURE_ROWS = 20
_VERDICTS = ("You win.", "It is a draw.", "You lose.")


def board_text(spaces: Spaces, observation: Rows, legal: Flags | None) -> str | None:
    """Draws an observation of two planes, with the player's pieces and then the opponent's.

    If there is an action for each cell or for each column, it shows their numbers.
    """
    space = spaces.observations
    boards = [
        (f, part) for f, part in zip(space.fields, space.slices, strict=True) if f.shape[2:] == (2,)
    ]
    if len(boards) != 1 or not np.isin(flags := observation[boards[0][1]], (0, 1)).all():
        return None
    planes, actions = flags.reshape(boards[0][0].shape), spaces.actions
    cells = np.select([planes[..., 0] > 0, planes[..., 1] > 0], ["X", "O"], ".").astype(object)
    moves: list[int] = [] if legal is None else np.flatnonzero(legal).tolist()
    if actions.choices[0] == cells.shape[1]:
        cells = np.vstack([cells, np.full(cells.shape[1], "", object)])
        numbered = cells[-1]
    else:
        numbered, moves = cells.reshape(-1), moves if actions.choices[0] == cells.size else []
    for move in moves:
        numbered[move] = str(move + sum(actions.firsts))
    width = len(str(actions.choices[0])) + 1
    return "\n".join("".join(cell.rjust(width) for cell in row) for row in cells).rstrip()


@dataclass
class _Announced:
    """A `Player` that says its moves."""

    player: Player
    state_size: int

    def act(self, observations: Rows, masks: Flags, states: Floats, key: ActionKey) -> Rows:
        actions = self.player.act(observations, masks, states, key)
        print(f"The agent plays {actions.item()}.")
        return actions


def _ask(moves: list[str]) -> int | None:
    """Returns None if the person wants to stop."""
    while True:
        try:
            answer = input(f"Your move ({', '.join(moves)}, or q to quit): ").strip().lower()
        except EOFError:
            print()
            return None
        if answer in moves:
            return int(answer)
        if answer in ("q", "quit"):
            return None
        print(f"'{answer}' is not a legal move.")


def play_human(
    policy: Policy, config: PlayConfig, games: int, notice: Callable[[str], None]
) -> list[Episode]:
    """The person takes each side in turn, starting with the first."""
    source, spaces = config.env, config.env.spaces
    space = spaces.actions
    if not source.turn_based or source.agents == 1 or space.parts > 1 or not space.choices:
        raise InputError(
            f"--human needs a turn-based game with one Discrete action, and {source.label} is not "
            "one. If the agent fits such a game, name that, as in env=connect4_duel."
        )
    backend = Backend("torch", acting_hardware(config, ignore_note, policy), notice)
    agent = NetworkPlayer(policy, backend, 1, config.eval.greedy)
    lineup, console = Lineup.of(_Announced(agent, agent.state_size), 1), Console()
    camera: Camera | None = None
    if board_text(spaces, np.zeros(spaces.observations.size), None):
        print("You are X, and the agent is O.")
    elif console.is_terminal:
        try:
            camera = camera_for(source, notice)
        except InputError:
            notice(f"{source.label} draws no pictures, so this shows your observation")

    def show(observation: Rows, legal: Flags | None) -> None:
        if camera:
            picture = camera.picture(observation, final=legal is None)
            console.print(as_text(picture, console.width, _PICTURE_ROWS))
        else:
            print(board_text(spaces, observation, legal) or observation)

    played: list[Episode] = []
    for world in range(games):
        made = (
            camera.start(config.seed, world)
            if camera
            else source.make(1, config.seed, world, native.Pool(1))
        )
        with closing_envs(made, notice):
            envs = Versus(made, source, lineup, stops=True)
            last, legal = Step.zeros(envs), np.ones((1, space.choices[0]), np.bool_)
            envs.observe(last.observations)
            while envs.playing[0]:
                if space.masked:
                    envs.mask(legal)
                show(last.observations[0], legal[0])
                move = _ask([str(n + sum(space.firsts)) for n in np.flatnonzero(legal[0])])
                if move is None:
                    return played
                envs.step(np.array([[move]]), *vars(last).values())
            show(last.final_observations[0], None)
            total, moves, *outcomes = envs.first_games[0]
            print(_VERDICTS[int(np.argmax(outcomes))])
            played.append(Episode(int(moves), float(total), True))
    return played
