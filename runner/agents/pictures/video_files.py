"""Writes a recording as a GIF with Pillow, or as an H.264 MP4 with PyAV."""

import math
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageOps

from runner.agents.pictures.recording import TICKS, Recording

MAX_GIF_BYTES = 20_000_000
MAX_GIF_PIXELS = 500_000_000  # Pillow holds all frames in memory, at a byte per pixel


def write_gif(recording: Recording, path: Path, notice: Callable[[str], None]) -> None:
    note = "the GIF leaves frames out to limit its size; an MP4 or a smaller width keeps more"
    while recording.frames * math.prod(recording.size) > MAX_GIF_PIXELS and recording.thin():
        notice(note)
    _save_gif(recording, path)
    while path.stat().st_size > MAX_GIF_BYTES and recording.thin():
        notice(note)
        _save_gif(recording, path)


def _with_palette(image: Image.Image) -> Image.Image:
    """Leaves one palette entry free, with which Pillow makes unchanged pixels transparent."""
    fast = image.quantize(255, Image.Quantize.FASTOCTREE)  # exact for most drawings
    return fast if fast.convert("RGB").tobytes() == image.tobytes() else image.quantize(255)


def _save_gif(recording: Recording, path: Path) -> None:
    frames = (_with_palette(image) for image, _ in recording)
    durations = [ticks * 1000 // TICKS for _, ticks in recording.timeline()]
    next(frames).save(path, "GIF", save_all=True, append_images=frames, duration=durations, loop=0)


def write_mp4(recording: Recording, path: Path) -> None:
    import av

    width, height = recording.size
    with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("h264", rate=TICKS)
        # Every player supports this format. It needs even sides.
        stream.pix_fmt = "yuv420p"
        stream.width, stream.height = width + width % 2, height + height % 2
        time = 0
        for image, ticks in recording:
            even = ImageOps.expand(image, (0, 0, width % 2, height % 2))
            frame = av.VideoFrame.from_image(even).reformat(format=stream.pix_fmt)
            for frame.pts in range(time, time + ticks):
                video.mux(stream.encode(frame))
            time += ticks
        video.mux(stream.encode())
