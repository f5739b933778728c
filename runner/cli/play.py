"""Records a saved agent as a GIF or an MP4, or shows it in the terminal.

examples:
  python -m runner play outputs/DAY/TIME                    writes play.gif into that folder
  python -m runner play outputs/DAY/TIME --live --speed 4
  python -m runner play outputs/DAY/TIME -o best.mp4 --episodes 3 seed=7 eval.greedy=true
  python -m runner play outputs/DAY/TIME --human --episodes 2    play both sides of a board game
"""

import os
from collections.abc import Sequence

from runner.cli.parser import Parser, add_allow_import, add_overrides, add_run
from runner.notices import say, say_written


def main(words: Sequence[str]) -> int:
    parser = Parser("play", __doc__)
    add = parser.add_argument
    add_run(parser)
    add_overrides(parser, "seed, eval.greedy, eval.max_steps, or the env's parameters")
    add("-o", "--out", metavar="FILE", help="a .gif or an .mp4 (RUN/play.gif)")
    add("--live", action="store_true", help="show it in the terminal, and write no file")
    add("--human", action="store_true", help="play a turn-based game against the agent yourself")
    add("--episodes", default=1, metavar="N", help="how many to play (1)")
    add("--speed", default=1, metavar="X", help="as a multiple of the env's real time (1)")
    add("--seconds", metavar="S", help="a longer video is sped up to fit (30)")
    add("--width", metavar="PIXELS", help="the video's width (the env's own, up to 720 a side)")
    add("--force", action="store_true", help="replace the file")
    add_allow_import(parser, "the policy or env")
    options = vars(parser.parse(words))
    # Many envs draw with pygame, which would look for a display and a sound card.
    # Some, such as highway-env, draw nothing if the video driver is just "dummy".
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen,dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    from runner.agents.play import play

    played = play(options.pop("run"), *options.pop("overrides"), **options)
    for number, episode in enumerate(played.episodes, 1):
        say(f"episode {number}: {episode}" + ", cut at eval.max_steps" * (not episode.finished))
    if played.path:
        say_written(played.path)
    return 0
