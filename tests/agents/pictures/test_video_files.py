"""Writes recordings, and reads them back with Pillow and PyAV."""

from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageSequence

from runner.agents.pictures import video_files
from runner.agents.pictures.episodes import Episode
from runner.agents.pictures.recording import Recording


def numbered(step):
    """A dot that moves, and the step as the colour of a corner."""
    picture = np.full((21, 33, 3), 40, np.uint8)
    picture[5 + step % 16, step % 33] = 255
    picture[:4, :4] = step % 256, step // 256, 0
    return picture


def noise(step):
    return np.random.default_rng(step).integers(256, size=(21, 33, 3), dtype=np.uint8)


def recorded(steps, draw=numbered, rate=10, seconds=30, width=None):
    recording = Recording(rate, seconds, width)
    for step in range(steps):
        recording.add_step(partial(draw, step), Episode(step, 0, False))
    recording.add_end(draw(steps), Episode(steps, 0, True))
    return recording


def read_back(recording, path, notice=pytest.fail):
    video_files.write_gif(recording, path, notice)
    with Image.open(path) as film:
        assert film.info["loop"] == 0
        shown = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(film)
        ]
    return [picture for picture, _ in shown], [duration for _, duration in shown]


def test_a_gif_has_each_picture_exactly_and_in_real_time(tmp_path):
    def draw(step):
        return numbered(step // 2)  # Pillow merges the equal frames

    pictures, durations = read_back(recorded(8, draw), tmp_path / "a.gif")
    np.testing.assert_array_equal(pictures, [numbered(number) for number in range(5)])
    assert durations == [200] * 4 + [1000]


def test_a_long_episode_is_sampled_evenly_to_fit_and_keeps_its_ends(tmp_path):
    recording = recorded(30_001, seconds=2)
    pictures, durations = read_back(recording, tmp_path / "a.gif")
    steps = [int(p[0, 0, 0]) + 256 * int(p[0, 0, 1]) for p in pictures]
    assert 50 <= recording.frames <= 102
    assert (steps[0], steps[-1], len({*np.diff(steps[:-1])})) == (0, 30_001, 1)
    assert (sum(durations[:-1]), min(durations)) == (2000, 20)


@pytest.mark.parametrize(("limit", "value"), [("MAX_GIF_BYTES", 12_000), ("MAX_GIF_PIXELS", 5000)])
def test_a_large_gif_loses_frames_but_no_time_and_says_so(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(video_files, limit, value)
    said = []
    pictures, durations = read_back(recorded(20, noise), path := tmp_path / "a.gif", said.append)
    assert path.stat().st_size <= 12_000
    assert (sum(durations), "leaves frames out" in said[0]) == (3000, True)
    assert np.abs(pictures[-1] - noise(20).astype(int)).mean() < 10


def test_an_mp4_has_the_pictures_for_their_time(tmp_path):
    av = pytest.importorskip("av")
    recording = recorded(5, lambda step: np.full((21, 33, 3), 40 * step, np.uint8), width=99)
    video_files.write_mp4(recording, path := tmp_path / "a.mp4")
    with av.open(str(path)) as video:
        frames = [(f.time, f.to_ndarray(format="rgb24")) for f in video.decode(video=0)]
    assert (len(frames), frames[0][1].shape) == (75, (64, 100, 3))
    for time, picture in frames:
        assert int(picture[20, 20, 0]) == pytest.approx(40 * min(5, int(time * 10 + 0.01)), abs=4)
