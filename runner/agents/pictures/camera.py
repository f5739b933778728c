"""A camera starts one world of an env and renders it as `[y, x, rgb]` bytes."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from runner.envs.batch import Envs, EnvSource, Rows
from runner.envs.native import EnvConfig
from runner.envs.observations import Field, SpaceError
from runner.envs.python.config import PythonEnvConfig
from runner.envs.python.envs import PythonEnvs
from runner.envs.python.tracebacks import user_traceback
from runner.envs.vector import NativeVectorEnv
from runner.errors import InputError
from runner.extension import native

Picture = NDArray[np.uint8]
_DEFAULT_FPS = 30.0
_SAME_STEP = AutoresetMode.SAME_STEP
_ENLARGED_SIDE = 320  # pixels, when the observation serves as the picture


class Camera(Protocol):
    steps_per_second: float  # the env's real-time speed
    draws_ends: bool  # false if the step that ends an episode also resets the world

    def start(self, seed: int, world: int) -> Envs:
        """Starts a new world, which later pictures show."""

    def picture(self, observation: Rows, final: bool = False) -> Picture:
        """With `final`, shows the end of the episode that just ended. That needs `draws_ends`."""


def camera_for(env: EnvSource, notice: Callable[[str], None]) -> Camera:
    try:
        if isinstance(env, PythonEnvConfig):
            return _PythonCamera(env)
        assert isinstance(env, EnvConfig)
        return _NativeCamera(env)
    except SpaceError as error:
        space = env.spaces.observations
        for field, part in zip(space.fields, space.slices, strict=True):
            if field.picture_axes:
                notice(f"{env.label} {error}, so this shows its {field.name}")
                return _ObservationCamera(env, field, part)
        raise InputError(
            f"{env.label} {error}. `python -m runner eval` scores an agent without pictures."
        ) from None


class _NativeCamera:
    steps_per_second = float(NativeVectorEnv.metadata["render_fps"])
    draws_ends = True

    def __init__(self, config: EnvConfig) -> None:
        self._config = config
        if not all(config.picture_size):
            raise SpaceError("draws no pictures: it needs a method `draw`, and a picture's size")

    def start(self, seed: int, world: int) -> Envs:
        self._envs = self._config.make(1, seed, world, native.Pool(1))
        self._envs.batch.resets = False
        return self._envs

    def picture(self, observation: Rows, final: bool = False) -> Picture:
        picture: Picture = self._envs.draw()[0]
        return picture


def _rendered(env: Any) -> Picture:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about an unsupported render mode
        drawn = env.render()
    if isinstance(drawn, tuple | list) and drawn:  # a vector env has one picture per env
        drawn = drawn[0]
    picture = np.asarray(drawn)
    picture = picture[0] if picture.ndim == 4 else picture
    if picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
        raise SpaceError('draws no pictures: it needs render_mode="rgb_array"')
    if picture.dtype.kind == "f" and ((picture >= 0) & (picture <= 1)).all():  # as MinAtar draws
        picture = (255 * picture).round()
    elif picture.dtype.kind not in "iu":
        raise SpaceError(f"draws pictures of {picture.dtype}, and not of bytes or from 0 to 1")
    return picture[..., :3].astype(np.uint8)


class _LastFrameWrapper:
    """Wraps an env of any API, and renders its last frame before an adapter resets it."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._stepped = False
        self.before_reset: Picture | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, actions: Any) -> Any:
        self._stepped = True
        return self._env.step(actions)

    def reset(self, **keywords: Any) -> Any:
        if self._stepped:
            self.before_reset = _rendered(self._env)
        return self._env.reset(**keywords)


class _PythonCamera:
    def __init__(self, config: PythonEnvConfig) -> None:
        self._config = config
        try:
            drawing = replace(config, kwargs=config.kwargs | {"render_mode": "rgb_array"})
            self._make = drawing.maker(1)
            envs = self.start(0, 0)
        except InputError:  # an env that takes no `render_mode` may still render
            self._make = config.maker(1)
            envs = self.start(0, 0)
        with closing(envs):
            metadata = getattr(self._env_wrapper, "metadata", {})
            self.steps_per_second = float(metadata.get("render_fps") or _DEFAULT_FPS)
            self.draws_ends = metadata.get("autoreset_mode") not in (_SAME_STEP, _SAME_STEP.value)
            try:
                _rendered(self._env_wrapper)
            except SpaceError:
                raise
            except (NotImplementedError, AttributeError):
                raise SpaceError("draws no pictures: it has no `render`") from None
            except Exception as error:  # such as a drawing library that is not installed
                raise SpaceError(f"cannot draw ({str(error).rstrip('.')})") from None

    def start(self, seed: int, world: int) -> Envs:
        def make(count: int, seed: int) -> _LastFrameWrapper:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._env_wrapper = _LastFrameWrapper(self._make(count, seed))
            return self._env_wrapper

        return PythonEnvs(replace(self._config.probed, make=make), 1, seed, world)

    def picture(self, observation: Rows, final: bool = False) -> Picture:
        if final and self._env_wrapper.before_reset is not None:
            return self._env_wrapper.before_reset
        with user_traceback(self._config.label):
            return _rendered(self._env_wrapper)


class _ObservationCamera:
    steps_per_second = _DEFAULT_FPS
    draws_ends = True

    def __init__(self, env: EnvSource, field: Field, part: slice) -> None:
        self._env, self._field, self._part = env, field, part

    def start(self, seed: int, world: int) -> Envs:
        return self._env.make(1, seed, world, native.Pool(1))

    def picture(self, observation: Rows, final: bool = False) -> Picture:
        field = self._field
        pixels = observation[self._part].reshape(field.shape)
        image = np.moveaxis(pixels, field.picture_axes, (0, 1))
        planes = image.reshape(*image.shape[:2], -1)
        # Of stacked frames, show the newest.
        colours = planes[..., -3:] if planes.shape[2] % 3 == 0 else planes[..., [-1] * 3]
        factor = max(1, _ENLARGED_SIDE // max(image.shape[:2]))
        picture: Picture = (colours * (255 / field.high)).clip(0, 255).round().astype(np.uint8)
        return picture.repeat(factor, 0).repeat(factor, 1)
