"""Keeps an even sample of the pictures of episodes of any length, in bounded memory."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PIL import Image, ImageOps

from runner.agents.pictures.camera import Picture
from runner.agents.pictures.episodes import Episode

TICKS = 50  # a second; browsers slow a GIF down that has more frames than this
_LONGEST_SIDE = 720  # unless a width is asked for
_MOST_BYTES = 200_000_000

Frame = tuple[Image.Image, int]  # and the ticks for which it stays


@dataclass(frozen=True)
class _Shot:
    step: int  # counted over all episodes
    packed: bytes
    last: bool  # of its episode: always kept, and shown for a second


class Reel:
    """Meets `Viewer`. It keeps every `stride`-th step, and doubles the stride when it is full."""

    def __init__(self, steps_per_second: float, seconds: float, width: int | None) -> None:
        """Steps that would take more than `seconds` are played faster."""
        self._rate, self._seconds, self._width = steps_per_second, seconds, width
        self._shots: list[_Shot] = []
        self._steps = self._bytes = 0
        self._stride = 1
        self.size = (0, 0)

    @property
    def hurry(self) -> float:
        """How many times faster than asked it plays."""
        return max(1, self._steps / self._rate / self._seconds)

    @property
    def frames(self) -> int:
        return len(self._shots)

    def see(self, draw: Callable[[], Picture], so_far: Episode) -> None:
        if self._steps % self._stride == 0:
            self._keep(draw(), last=False)
        self._steps += 1
        while self._stride * TICKS < self._rate * self.hurry or self._bytes > _MOST_BYTES:
            if not self.thin():
                break

    def see_end(self, picture: Picture, episode: Episode) -> None:
        self._keep(picture, last=True)

    def _keep(self, picture: Picture, last: bool) -> None:
        image = Image.fromarray(picture)
        if not self._shots:
            scale = (self._width or 0) / image.width or min(1, _LONGEST_SIDE / max(image.size))
            self.size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        if image.size != self.size:
            larger = self.size[0] > image.width
            method = Image.Resampling.NEAREST if larger else Image.Resampling.BOX
            image = ImageOps.pad(image, self.size, method)
        self._shots.append(_Shot(self._steps, zlib.compress(image.tobytes(), 1), last))
        self._bytes += len(self._shots[-1].packed)

    def thin(self) -> bool:
        """Drops every other picture. False where it has none to spare."""
        if self._stride > self._steps:
            return False
        self._stride *= 2
        self._shots = [s for s in self._shots if s.last or s.step % self._stride == 0]
        self._bytes = sum(len(shot.packed) for shot in self._shots)
        return True

    def __iter__(self) -> Iterator[Frame]:
        ticks_a_step = TICKS / (self._rate * self.hurry)
        for shot, following in zip(self._shots, [*self._shots[1:], self._shots[-1]], strict=True):
            start, end = (math.floor(s.step * ticks_a_step + 0.5) for s in (shot, following))
            if ticks := TICKS if shot.last else end - start:
                yield Image.frombytes("RGB", self.size, zlib.decompress(shot.packed)), ticks
