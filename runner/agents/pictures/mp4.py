"""A reel as H.264 in an MP4, by PyAV."""

from collections.abc import Callable
from pathlib import Path

from PIL import ImageOps

from runner.agents.pictures.reel import TICKS, Reel


def write_mp4(reel: Reel, path: Path, notice: Callable[[str], None]) -> None:
    import av

    width, height = reel.size
    with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("h264", rate=TICKS)
        # What every player takes, and which needs even sides.
        stream.pix_fmt = "yuv420p"
        stream.width, stream.height = width + width % 2, height + height % 2
        time = 0
        for image, ticks in reel:
            even = ImageOps.expand(image, (0, 0, width % 2, height % 2))
            frame = av.VideoFrame.from_image(even).reformat(format=stream.pix_fmt)
            for frame.pts in range(time, time + ticks):
                video.mux(stream.encode(frame))
            time += ticks
        video.mux(stream.encode())
