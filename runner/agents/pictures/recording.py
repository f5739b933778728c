"""Keeps evenly spaced frames of episodes of any length, in bounded memory."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from PIL import Image, ImageOps

from runner.agents.pictures.camera import Picture
from runner.agents.pictures.episodes import Episode

TICKS = 50  # per second; browsers slow down a GIF with a higher frame rate
_LONGEST_SIDE = 720  # pixels, unless the user gives a width
_MAX_BYTES = 200_000_000


@dataclass(frozen=True)
class _Frame:
    step: int  # counted over all episodes
    packed: bytes
    last: bool  # an episode's last frame is always kept, and shown for a second


class Recording:
    """A `Viewer` that keeps every `stride`-th step, and doubles the stride when it is full."""

    def __init__(self, steps_per_second: float, seconds: float, width: int | None) -> None:
        """A recording that would last longer than `seconds` is sped up."""
        self._rate, self._seconds, self._width = steps_per_second, seconds, width
        self._frames: list[_Frame] = []
        self._steps = self._bytes = 0
        self._stride = 1
        self.size = (0, 0)

    @property
    def speedup(self) -> float:
        return max(1, self._steps / self._rate / self._seconds)

    @property
    def frames(self) -> int:
        return len(self._frames)

    def add_step(self, draw: Callable[[], Picture], so_far: Episode) -> None:
        if self._steps % self._stride == 0:
            self._keep(draw(), last=False)
        self._steps += 1
        while self._stride * TICKS < self._rate * self.speedup or self._bytes > _MAX_BYTES:
            if not self.thin():
                break

    def add_end(self, picture: Picture, episode: Episode) -> None:
        self._keep(picture, last=True)

    def _keep(self, picture: Picture, last: bool) -> None:
        image = Image.fromarray(picture)
        if not self._frames:
            scale = (self._width or 0) / image.width or min(1, _LONGEST_SIDE / max(image.size))
            self.size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        if image.size != self.size:
            larger = self.size[0] > image.width
            method = Image.Resampling.NEAREST if larger else Image.Resampling.BOX
            image = ImageOps.pad(image, self.size, method)
        self._frames.append(_Frame(self._steps, zlib.compress(image.tobytes(), 1), last))
        self._bytes += len(self._frames[-1].packed)

    def thin(self) -> bool:
        """Drops every other frame. Returns False if there is none to drop."""
        if self._stride > self._steps:
            return False
        self._stride *= 2
        self._frames = [s for s in self._frames if s.last or s.step % self._stride == 0]
        self._bytes = sum(len(frame.packed) for frame in self._frames)
        return True

    def timeline(self) -> Iterator[tuple[_Frame, int]]:
        """Yields each frame that is shown, with its duration in ticks."""
        ticks_per_step = TICKS / (self._rate * self.speedup)
        for frame, following in pairwise([*self._frames, self._frames[-1]]):
            start, end = (math.floor(s.step * ticks_per_step + 0.5) for s in (frame, following))
            if ticks := TICKS if frame.last else end - start:
                yield frame, ticks

    def __iter__(self) -> Iterator[tuple[Image.Image, int]]:
        for frame, ticks in self.timeline():
            yield Image.frombytes("RGB", self.size, zlib.decompress(frame.packed)), ticks
