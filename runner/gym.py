"""Importing this registers each native env with Gymnasium, as `runner/NAME-v0`.

`gymnasium.make("runner.gym:runner/pong-v0")` does the import itself, and so does `make_vec`.
"""

from typing import Any

import gymnasium

from runner.api import make_vec
from runner.envs.single import NativeEnv
from runner.extension import native


def single(name: str, **keywords: Any) -> NativeEnv:
    return NativeEnv(make_vec(name, 1, threads=1, **keywords))


single.metadata = NativeEnv.metadata  # type: ignore[attr-defined]  # Gymnasium looks for it here

for _name in native.env_names():
    gymnasium.register(
        f"runner/{_name}-v0",
        "runner.gym:single",
        vector_entry_point="runner.api:make_vec",
        kwargs={"name": _name},
    )
