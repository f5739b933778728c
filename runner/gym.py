"""Importing this module registers each built-in env with Gymnasium, as `runner/NAME-v0`.

`gymnasium.make("runner.gym:runner/pong-v0")` does the import itself, and so does `make_vec`.
"""

from typing import Any

import gymnasium

from runner.api import make_vec
from runner.envs.native import built_in_names
from runner.envs.vector import OneWorld


class NativeEnv(OneWorld):
    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(make_vec(name, 1, threads=1, **keywords))


for _name in built_in_names():
    gymnasium.register(
        f"runner/{_name}-v0",
        "runner.gym:NativeEnv",
        vector_entry_point="runner.api:make_vec",
        kwargs={"name": _name},
    )
