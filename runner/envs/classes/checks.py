"""The checks of `check-env` that only a `runner.Env` needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from runner.envs.classes.config import ClassEnvConfig
from runner.envs.random_play import random_play
from runner.errors import EnvError
from runner.extension import native
from runner.notices import ignore_note

_WORLDS = 4


def check_class(config: ClassEnvConfig, seed: int, steps: int) -> Iterator[tuple[str, bool, str]]:
    """Yields each topic, whether it passed, and the details."""
    checks = (
        {"python": _against_python} if not config.tile_function(ignore_note).interpreted else {}
    )
    for topic, check in (
        checks | ({"picture": _picture} if all(config.picture_size) else {})
    ).items():
        try:
            yield topic, *check(config, seed, steps)
        except EnvError as error:
            yield topic, False, str(error)


def _against_python(config: ClassEnvConfig, seed: int, steps: int) -> tuple[bool, str]:
    """Each step starts from the same state in both, so that rounding does not add up."""
    pair = [
        replace(config, compile=c).make(_WORLDS, seed, 0, native.Pool(1)) for c in (True, False)
    ]
    for time, (fast, plain) in enumerate(islice(zip(*map(random_play, pair), strict=True), steps)):
        for name in ("rewards", "terminated", "observations"):
            ours, theirs = getattr(fast, name), getattr(plain, name)
            if (differs := ~np.isclose(ours, theirs, 1e-3, 1e-4)).any():
                return False, (
                    f"at step {time + 1}, the {name} hold {ours[differs][0]} when compiled, and "
                    f"{theirs[differs][0]} in plain Python. docs/python-envs.md lists the causes"
                )
        pair[1].state()["states"][...] = pair[0].state()["states"]
    return True, f"the compiled class takes the same {steps} steps as plain Python does"


def _picture(config: ClassEnvConfig, seed: int, steps: int) -> tuple[bool, str]:
    envs = config.make(1, seed, 0, native.Pool(1))
    pictures = [envs.draw()[0] for _ in islice(random_play(envs), min(steps, 20))]
    if all((picture == picture[0, 0]).all() for picture in pictures):
        return False, "draw leaves the picture blank"
    return True, "draw makes pictures of {} by {} pixels".format(*config.picture_size)
