"""What a reel keeps, as Pillow and PyAV read it back."""

from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageSequence

from runner.agents.pictures import gif
from runner.agents.pictures.episodes import Episode
from runner.agents.pictures.mp4 import write_mp4
from runner.agents.pictures.reel import Reel


def numbered(step):
    """A dot that moves, and the step as the colour of a corner."""
    picture = np.full((21, 33, 3), 40, np.uint8)
    picture[5 + step % 16, step % 33] = 255
    picture[:4, :4] = step % 256, step // 256, 0
    return picture


def noise(step):
    return np.random.default_rng(step).integers(256, size=(21, 33, 3), dtype=np.uint8)


def filmed(steps, draw=numbered, rate=10, seconds=30, width=None):
    reel = Reel(rate, seconds, width)
    for step in range(steps):
        reel.see(partial(draw, step), Episode(step, 0, False))
    reel.see_end(draw(steps), Episode(steps, 0, True))
    return reel


def read_back(reel, path, notice=pytest.fail):
    gif.write_gif(reel, path, notice)
    with Image.open(path) as film:
        assert film.info["loop"] == 0
        shown = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(film)
        ]
    return [picture for picture, _ in shown], [duration for _, duration in shown]


def test_a_gif_has_each_picture_exactly_and_in_real_time(tmp_path):
    def draw(step):
        return numbered(step // 2)  # every other one changes nothing

    pictures, durations = read_back(filmed(9, draw), tmp_path / "a.gif")
    np.testing.assert_array_equal(pictures, [draw(step) for step in range(10)])
    assert durations == [100] * 9 + [1000]


def test_a_long_episode_is_sampled_evenly_to_fit_and_keeps_its_ends(tmp_path):
    reel = filmed(30_001, seconds=2)
    pictures, durations = read_back(reel, tmp_path / "a.gif")
    steps = [int(p[0, 0, 0]) + 256 * int(p[0, 0, 1]) for p in pictures]
    assert 50 <= reel.frames <= 102
    assert (steps[0], steps[-1], len({*np.diff(steps[:-1])})) == (0, 30_001, 1)
    assert (sum(durations[:-1]), min(durations)) == (2000, 20)


def test_a_gif_past_its_size_loses_frames_but_no_time_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(gif, "MOST_BYTES", 12_000)
    said = []
    pictures, durations = read_back(filmed(20, noise), path := tmp_path / "a.gif", said.append)
    assert path.stat().st_size <= 12_000
    assert (sum(durations), "leaves frames out" in said[0]) == (3000, True)
    assert np.abs(pictures[-1] - noise(20).astype(int)).mean() < 10


def test_an_mp4_has_the_pictures_for_their_time(tmp_path):
    av = pytest.importorskip("av")
    write_mp4(
        filmed(5, lambda step: np.full((21, 33, 3), 40 * step, np.uint8), width=99),
        path := tmp_path / "a.mp4",
        pytest.fail,
    )
    with av.open(str(path)) as video:
        frames = [(f.time, f.to_ndarray(format="rgb24")) for f in video.decode(video=0)]
    assert (len(frames), frames[0][1].shape) == (75, (64, 100, 3))
    for time, picture in frames:
        assert int(picture[20, 20, 0]) == pytest.approx(40 * min(5, int(time * 10 + 0.01)), abs=4)
