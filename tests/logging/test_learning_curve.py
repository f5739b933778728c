import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from runner.logging.learning_curve import Figure, Series, ticks

BLUE, ORANGE = "#1f77b4", "#ff7f0e"


@settings(derandomize=True, max_examples=50)
@given(st.floats(-1e3, 1e3), st.floats(0.1, 1e3), st.integers(-9, 9), st.integers(4, 10))
def test_ticks_are_few_even_and_inside_the_range(low, size, power, most):
    low, high = low * 10.0**power, (low + size) * 10.0**power
    found, slack = ticks(low, high, most), 1e-9 * (high - low)
    assert 1 <= len(found) <= most
    assert low - slack <= found[0] and found[-1] <= high + slack
    assert np.diff(found) == pytest.approx(np.diff(found)[:1].repeat(len(found) - 1))


def drawn(tmp_path, *series):
    figure = Figure(400, 300)
    figure.chart((50, 50, 350, 250), "a title\nof $two$ lines", series, 100)
    figure.save(tmp_path / "chart.png")
    return np.asarray(Image.open(tmp_path / "chart.png").convert("RGB"))


def centre(picture, colour):
    return np.argwhere((picture == ImageColor.getrgb(colour)).all(2)).mean(0)[::-1]


def test_a_point_lies_where_its_values_say(tmp_path):
    ends = Series([(0, -10), (100, 30)], BLUE)
    picture = drawn(tmp_path, ends, Series([(25, 20)], ORANGE, 5))
    # The axis runs 6% of the range past each end.
    assert centre(picture, ORANGE) == pytest.approx((125, 50 + 200 * 12.4 / 44.8), abs=1)


@pytest.mark.parametrize("value", [0, 864, -1e-30, 3e38])
def test_a_flat_line_lies_in_the_middle(tmp_path, value):
    picture = drawn(tmp_path, Series([(0, value), (100, value)], ORANGE))
    assert centre(picture, ORANGE)[1] == pytest.approx(150, abs=1.5)
