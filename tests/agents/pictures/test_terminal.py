import io

import numpy as np
import pytest
from rich.console import Console

from runner.agents.pictures.episodes import Episode
from runner.agents.pictures.terminal import as_text, require_terminal, screen
from runner.errors import InputError

RED, BLUE = (255, 0, 0), (0, 0, 255)


def terminal(**changes):
    usual = {"force_terminal": True, "color_system": "truecolor", "width": 40, "height": 12}
    return Console(file=io.StringIO(), _environ={}, legacy_windows=False, **usual | changes)


def test_a_cell_shows_two_pixels_and_the_picture_keeps_its_shape():
    picture = np.array([[RED] * 8] + [[BLUE] * 8] * 3, np.uint8).repeat(5, 0).repeat(5, 1)
    upper, _, lower, _ = as_text(picture, columns=8, rows=50).segments
    style = upper.style
    assert (upper.text, style.color.triplet, style.bgcolor.triplet) == ("▀" * 8, RED, BLUE)
    assert (lower.text, lower.style.bgcolor.triplet) == (" " * 8, BLUE)
    assert [s.text for s in as_text(picture, 80, 1, half_blocks=False).segments] == [" " * 4, "\n"]


def test_the_screen_ends_on_the_last_picture_and_gives_the_cursor_back():
    with screen(console := terminal(), 1e6) as viewer:
        viewer.add_step(lambda: np.full((9, 9, 3), RED, np.uint8), Episode(0, 0, False))
        viewer.add_end(np.full((9, 9, 3), BLUE, np.uint8), Episode(1, 2.5, True))
    text = console.file.getvalue()
    order = [text.rindex(x) for x in ("255;0;0", "0;0;255", "return 2.5 in 1 step", "\x1b[?25h")]
    assert order == sorted(order)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"force_terminal": False}, "the output is not one"),
        ({"no_color": True}, "needs colours"),
        ({"height": 3}, "this one has 40 and 3"),
    ],
)
def test_a_terminal_that_cannot_show_pictures_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        require_terminal(terminal(**changes))
