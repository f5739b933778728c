"""Chooses the recipe for an env and an algorithm, in the order that docs/config.md gives."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.config.groups import group_options
from runner.config.request import Request
from runner.config.targets import option_for

if TYPE_CHECKING:
    from runner.envs.batch import EnvSource

NONE, AUTO = "none", "auto"
# The folders of the recipes that are chosen by what the env is like, and not by its name.
GENERAL = ("untuned/", "mujoco/")


def choose_recipe(
    request: Request,
    probe_env: Callable[[], "EnvSource"],
    notice: Callable[[str], None],
    device_kind: str | None = None,
) -> tuple[str, str]:
    """Returns the options of `recipe` and `overlay`. It probes the env only if it has no recipe.

    `device_kind` is given once `auto` or `gpu` has been decided.
    """
    options = group_options(request.config_dir)
    recipe, overlay = str(request.choices["recipe"]), str(request.choices["overlay"])
    if recipe != AUTO:
        return recipe, NONE if overlay == AUTO else overlay
    recipe = _find_recipe(request, options["recipe"], probe_env, notice)
    if overlay == AUTO:
        exact = f"{request.choices['env']}/{request.choices['algo']}"
        policies = request.options_of("policy")
        names = (f"{base}/{policy}" for base in (exact, recipe) for policy in policies)
        overlay = next((name for name in names if name in options["overlay"]), NONE)
    device = str(request.value("device.name")).lower()
    if (variant := f"{recipe}_on_{device_kind or device.partition(':')[0]}") in options["recipe"]:
        notice(f"device={device} takes recipe={variant}")
        recipe = variant
    return recipe, overlay


def undecided_kinds(request: Request, recipe: str) -> list[str]:
    """Returns the kinds of device that would replace this recipe, if the run came to use them."""
    undecided = str(request.value("device.name")).lower() in (AUTO, "gpu")
    if request.choices["recipe"] != AUTO or not undecided:
        return []
    names = group_options(request.config_dir)["recipe"]
    return [name.rpartition("_on_")[2] for name in names if name.rpartition("_on_")[0] == recipe]


def _find_recipe(
    request: Request,
    recipes: list[str],
    probe_env: Callable[[], "EnvSource"],
    notice: Callable[[str], None],
) -> str:
    env_id = request.value("env.id") or Path(str(request.value("env.source"))).stem
    by_id = f"{request.value('env.name')}/{str(env_id).rpartition(':')[2]}"
    env, *extended_envs = request.options_of("env")
    for algo in algorithms(request):
        for name in (env, by_id, *extended_envs):
            if (recipe := f"{name}/{algo}") in recipes:
                if name in extended_envs or algo != request.choices["algo"]:
                    chosen = f"env={env} algo={request.choices['algo']}"
                    notice(f"{chosen} has no recipe of its own, so it takes recipe={recipe}")
                return recipe
        if any(name.startswith(GENERAL) and name.endswith(f"/{algo}") for name in recipes):
            source = probe_env()
            for folder in _general_folders(source, request.value("self_play") is True):
                if (recipe := f"{folder}/{algo}") in recipes:
                    notice(f"{source.label} has no recipe of its own, so it takes recipe={recipe}")
                    return recipe
    return NONE


def algorithms(request: Request) -> Iterator[str]:
    """Yields the chosen algorithm, and then those that it extends, by its file or by its class."""
    yield from (options := request.options_of("algo"))
    if not set(options) & set(group_options()["algo"]):
        yield option_for("algo", str(request.value("algo._target_")))


def _general_folders(env: "EnvSource", self_play: bool) -> list[str]:
    from runner.envs.python.config import PythonEnvConfig

    kinds = _env_kinds(env)
    mujoco = kinds == ["continuous"] and isinstance(env, PythonEnvConfig) and env.probed.is_mujoco
    if (self_play or env.turn_based) and env.agents > 1 and kinds != ["images"]:
        if kinds == ["native"]:
            kinds = ["native_game", *kinds]
        elif self_play and env.turn_based:
            kinds = ["turn_based", "game", *kinds]
        else:
            kinds = ["game", *kinds]
    return ["mujoco"] * mujoco + [f"untuned/{kind}" for kind in kinds]


def _env_kinds(env: "EnvSource") -> list[str]:
    """Goes by the env's spaces and never by a timing, so that a seed gives the same run again."""
    from runner.envs.native import EnvConfig

    # On an image too small to count as a picture, an MLP is far quicker and learns as well.
    if any(field.is_image and field.picture_axes for field in env.spaces.observations.fields):
        return ["images"]
    if isinstance(env, EnvConfig):
        return ["native"]
    if env.spaces.actions.continuous_parts:
        return ["continuous"]
    # Amounts need the precision of continuous control, if the algorithm has a recipe for that.
    return ["continuous", "discrete"] if any(env.spaces.actions.ordered) else ["discrete"]
