"""Shows pictures in the terminal as coloured text, at the env's own speed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

import numpy as np
from PIL import Image
from rich.color import Color
from rich.console import Console, Group
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from runner.agents.pictures.camera import Picture
from runner.agents.pictures.episodes import Episode
from runner.errors import InputError

_MIN_COLUMNS, _MIN_ROWS = 20, 6
_MIN_FRAME_SECONDS = 1 / 30
_INSTEAD = "Without it, the pictures go into a GIF."


def require_terminal(console: Console) -> None:
    if not console.is_terminal or console.is_dumb_terminal:
        raise InputError(f"--live needs a terminal, and the output is not one. {_INSTEAD}")
    if console.color_system is None or console.no_color:
        raise InputError(f"--live needs colours, and this terminal has them off. {_INSTEAD}")
    if console.width < _MIN_COLUMNS or console.height < _MIN_ROWS:
        raise InputError(
            f"--live needs a terminal of {_MIN_COLUMNS} columns and {_MIN_ROWS} rows, and this "
            f"one has {console.width} and {console.height}. {_INSTEAD}"
        )


def as_text(picture: Picture, columns: int, rows: int, half_blocks: bool = True) -> Segments:
    """Scales the picture to fit. A half-block character shows two pixels in one cell."""
    height, width, _ = picture.shape
    scale = min(columns / width, 2 * rows / height)
    lines = max(1, round(height * scale / 2))
    size = max(1, round(width * scale)), lines * (2 if half_blocks else 1)
    pixels = np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BOX)).tolist()
    rows_of_pixels = (pixels[::2], pixels[1::2]) if half_blocks else (pixels, pixels)
    segments = []
    for upper, lower in zip(*rows_of_pixels, strict=True):
        for (above, below), run in groupby(zip(upper, lower, strict=True)):
            style = Style.from_color(Color.from_rgb(*above), Color.from_rgb(*below))
            segments.append(Segment((" " if above == below else "▀") * len([*run]), style))
        segments.append(Segment.line())
    return Segments(segments)


class Screen:
    """A `Viewer` that skips pictures if the terminal cannot keep up."""

    def __init__(self, live: Live, steps_per_second: float) -> None:
        self._live, self._step_seconds = live, 1 / steps_per_second
        self._start = self._next_frame = 0.0

    def add_step(self, draw: Callable[[], Picture], so_far: Episode) -> None:
        now = time.monotonic()
        # After a pause, such as Ctrl-Z or a slow step, do not race to catch up.
        self._start = now if not so_far.steps else max(self._start + self._step_seconds, now - 0.25)
        time.sleep(max(0, self._start - now))
        if not so_far.steps or time.monotonic() >= self._next_frame:
            began = time.monotonic()
            self._show(draw(), so_far)
            self._next_frame = began + max(_MIN_FRAME_SECONDS, 2 * (time.monotonic() - began))

    def add_end(self, picture: Picture, episode: Episode) -> None:
        self._show(picture, episode)
        time.sleep(min(1, 15 * self._step_seconds))

    def _show(self, picture: Picture, episode: Episode) -> None:
        console = self._live.console  # the window's size may have changed
        half_blocks = not console.options.ascii_only
        text = as_text(picture, console.width, max(1, console.height - 2), half_blocks)
        status = Text(str(episode), no_wrap=True, overflow="crop")
        self._live.update(Group(text, status), refresh=True)


@contextmanager
def screen(console: Console, steps_per_second: float) -> Iterator[Screen]:
    with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
        yield Screen(live, steps_per_second)
