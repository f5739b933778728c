"""A reel as a GIF, written frame by frame: Pillow's `save` would hold them all in memory."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

from runner.agents.pictures.reel import TICKS, Reel

MOST_BYTES = 20_000_000
_UNCHANGED = 255  # the transparent one of a frame's 256 colours
_LONGEST_DELAY = 655_350  # milliseconds
_LOOP_FOREVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"


def write_gif(reel: Reel, path: Path, notice: Callable[[str], None]) -> None:
    while True:
        with path.open("wb") as file:
            size = sum(map(file.write, _blocks(reel)))
        if size <= MOST_BYTES or not reel.thin():
            return
        notice(
            f"the GIF leaves frames out, to stay under {MOST_BYTES / 1e6:g} MB; an MP4 or a "
            "smaller width keeps more"
        )
        while (size := size // 2) > MOST_BYTES:
            reel.thin()


def _blocks(reel: Reel) -> Iterator[bytes]:
    yield b"GIF89a" + struct.pack("<HHBBB", *reel.size, 0x70, 0, 0) + _LOOP_FOREVER
    before = None
    for image, ticks in reel:
        patch, corner, options = _patch(image, before)
        yield from GifImagePlugin.getdata(
            patch,
            corner,
            duration=min(ticks * 1000 // TICKS, _LONGEST_DELAY),
            disposal=1,  # it stays, below the next
            include_color_table=True,
            **options,
        )
        before = image
    yield b";"


def _patch(
    image: Image.Image, before: Image.Image | None
) -> tuple[Image.Image, tuple[int, int], dict[str, int]]:
    """The rectangle that changed, with a palette of its own, and clear where nothing did."""
    if before is None:
        return image.quantize(256, dither=Image.Dither.NONE), (0, 0), {}
    difference = ImageChops.difference(image, before)
    box = difference.getbbox() or (0, 0, 1, 1)
    changed = np.asarray(difference.crop(box)).max(2) > 0
    changed[0, 0] |= not changed.any()
    pixels = Image.fromarray(np.asarray(image.crop(box))[changed][None])
    pixels = pixels.quantize(_UNCHANGED, dither=Image.Dither.NONE)
    palette = pixels.getpalette() or []
    clear = min(len(palette) // 3, _UNCHANGED)
    indices = np.full(changed.shape, clear, np.uint8)
    indices[changed] = np.asarray(pixels)[0]
    patch = Image.fromarray(indices)
    patch.putpalette([*palette[: 3 * clear], 0, 0, 0])
    return patch, box[:2], {"transparency": clear}
