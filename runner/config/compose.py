"""Composes a run's config. An override takes these steps, and none of them starts anything:

1. overrides.py parses it.
2. request.py asks Hydra which files the overrides select.
3. recipes.py chooses the recipe from those files.
4. `compose` has Hydra merge the files, the recipe and the overrides, once.
5. schema.py checks the result and turns it into frozen dataclasses.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config.groups import CONF, KIND_KEYS, NAMED_BY, SWITCHED_OFF, group_options
from runner.config.hydra_internals import get_overrides_dirname
from runner.config.hydra_source import FILE_GROUP, ROOT_CONFIG, hydra_errors
from runner.config.inherited_policy import with_inherited_policy
from runner.config.limits import referred_keys, require_bounded
from runner.config.overrides import lines, quoted
from runner.config.recipes import NONE, algorithms, choose_recipe, undecided_kinds
from runner.config.request import Layer, Request, first_request, selected_files, unresolved
from runner.config.targets import (
    HOMES,
    built_in_options,
    config_fields,
    import_target,
    is_built_in,
    option_for,
    optional_keys,
)
from runner.config.yaml_file import read_file
from runner.errors import InputError, UnknownError, unknown
from runner.notices import ignore_note
from runner.storage.reading import flat
from runner.storage.run_folder import noted_recipe

if TYPE_CHECKING:
    from runner.config.schema import Checked, EnvProbes
    from runner.envs.batch import EnvSource, Factory
    from runner.training.run_config import RunConfig

_REQUIRED_ENV_KEYS = {"id": "CartPole-v1", "source": "my_env.hpp"}


@dataclass(frozen=True)
class Composed:
    request: Request
    config: DictConfig  # with Hydra's own node
    tree: dict[str, Any]  # the run's keys as plain data, with interpolations resolved
    recipe: str  # its name, for people to read
    factory: "Factory | None"  # a function that makes the env, from runner.train(env=...)
    probes: "EnvProbes"
    device_kinds: list[str]  # those that have a recipe of their own, until the device is chosen
    job_number: int | None

    def on_device(self, kind: str) -> tuple[str, dict[str, Any]] | None:
        """Composes again with the recipe of a kind of device. Returns its name and its tree."""
        if kind not in self.device_kinds:
            return None
        other = compose(self.request, ignore_note, self.factory, self.probes, self.job_number, kind)
        return other.recipe, other.tree

    def check(self, notice: Callable[[str], None]) -> "Checked[RunConfig]":
        """Checks every value, and builds the frozen dataclasses."""
        from runner.config.schema import check_run  # late, since it imports torch

        with _naming_the_file(self.request, self.config):
            return check_run(self.tree, notice, self.factory, self.probes)


def compose(
    request: Request,
    notice: Callable[[str], None],
    factory: "Factory | None" = None,
    probes: "EnvProbes | None" = None,
    job_number: int | None = None,
    device_kind: str | None = None,
) -> Composed:
    """Compositions that share `probes` make an env only once. `job_number` is for a multirun."""
    probes = {} if probes is None else probes
    recipe, overlay = choose_recipe(
        request, lambda: _probe_env(request, factory, probes), notice, device_kind
    )
    config = _merge(request, request.choices | {"recipe": recipe, "overlay": overlay})
    with hydra_errors(), open_dict(config):
        if job_number is not None:
            config.hydra.job.id = config.hydra.job.num = job_number
        _restore_own_values(request, config, f"{recipe}/{overlay}")
        _give_pqn_layer_norm(request, config)
        for group in HOMES:
            _drop_foreign_keys(request, config, group, notice)
    if config.hydra.sweeper.get("params") and not request.is_multirun:
        notice("hydra.sweeper.params is left out, since this is a single run. Add -m to use it")
    with _naming_the_file(request, config):
        tree = {name: resolved(config, name) for name in _run_keys(request, config)}
    tree = with_inherited_policy(tree, request, notice)
    name = recipe if overlay == NONE else f"{recipe} with overlay {overlay}"
    for layer in request.layers:
        if layer.file.format_version and recipe == NONE:  # a saved config has its recipe's values
            name = noted_recipe(layer.file.heading) or name
    return Composed(
        request, config, tree, name, factory, probes, undecided_kinds(request, recipe), job_number
    )


def compose_first(
    words: Sequence[str], config_dir: Path | None, notice: Callable[[str], None]
) -> Composed:
    """Composes a config that is only looked at. Of a multirun, it takes the first job."""
    first = first_request(words, config_dir, notice)
    if first.is_multirun:
        notice("this is the first job of a multirun")
    return compose(first, notice)


def compose_tree(
    words: Sequence[str],
    config_dir: Path | None = None,
    notice: Callable[[str], None] = ignore_note,
) -> dict[str, Any]:
    return compose_first(words, config_dir, notice).tree


def _probe_env(request: Request, factory: "Factory | None", probes: "EnvProbes") -> "EnvSource":
    from runner.config.schema import EnvOnly, check_tree

    with _naming_the_file(request, request.draft):
        tree = {"env": resolved(request.draft, "env")}
        return check_tree(tree, EnvOnly, ignore_note, factory, probes).config.env


def _merge(request: Request, choices: dict[str, str | None]) -> DictConfig:
    """Hydra's composition."""
    # An env, and a class from outside, may have keys that no file lists. The schema checks those.
    outside = [g for g in HOMES if not is_built_in(g, str(request.value(f"{g}._target_")))]
    open_prefixes = tuple(
        f"{group}." for group in ("env", "curriculum", *outside, "hydra.sweeper.params")
    )
    # `device=cpu` must also win over a later file that sets `device.name`.
    words = [
        f"{group}.{NAMED_BY[group]}={override.value()}"
        for override in request.overrides
        if (group := override.key_or_group) in NAMED_BY
        and override.value() in group_options()[group]
    ]
    for line in lines(request.overrides):
        words.append(f"++{line}" if line.startswith(open_prefixes) else line)
    for group in SWITCHED_OFF:
        if group in ("recipe", "overlay") or not any(
            each.group == group for each in request.layers
        ):
            words.append(f"{group}={quoted(str(choices[group]))}")
    with hydra_errors():
        try:
            config = request.loader.load_configuration(ROOT_CONFIG, words, RunMode.RUN)
        except InputError:
            raise
        except HydraException as error:
            if missing := re.match(r"Could not override '([\w.]+)'", str(error)):
                raise _unknown_key(missing[1], request) from None
            raise
        except (TypeError, ValueError) as error:  # such as a key below a list
            raise InputError(f"cannot apply {' '.join(lines(request.typed))}: {error}") from None
    require_bounded(unresolved(config))
    config.hydra.mode = RunMode.MULTIRUN if request.is_multirun else RunMode.RUN
    name_overrides(config, request.typed)
    return config


def name_overrides(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Shows the user's overrides in Hydra's node, without those that runner has added."""
    job, own = config.hydra.job, [each for each in overrides if not each.is_hydra_override()]
    job.override_dirname = get_overrides_dirname(own, **job.config.override_dirname)
    config.hydra.overrides.task = lines(own)


def _restore_own_values(request: Request, config: DictConfig, recipe_names: str) -> None:
    """A user's env, algo or policy file wins over a recipe, unless the recipe is named after it."""
    drafted, composed = flat(unresolved(request.draft)), flat(unresolved(config))
    for layer in request.layers:
        if layer.group not in KIND_KEYS or (CONF / layer.group / f"{layer.option}.yaml").exists():
            continue
        final_option = str(config.hydra.runtime.choices.get(layer.group)).removesuffix(".yaml")
        replaced = final_option != request.choices.get(layer.group)  # as by a recipe for images
        if not replaced and f"/{layer.option}/" not in f"/{recipe_names}/":
            for key in flat(layer.tree).keys() & drafted.keys():
                if composed.get(key, drafted[key]) != drafted[key]:
                    OmegaConf.update(config, key, drafted[key], merge=False)


def _give_pqn_layer_norm(request: Request, config: DictConfig) -> None:
    """PQN relies on LayerNorm, so it changes the default that our policies' files give."""
    key = "policy.layer_norm"
    if OmegaConf.select(config, key) is None or "pqn" not in algorithms(request):
        return
    recipes = [each for each in _all_layers(request, config) if each.group in ("recipe", "overlay")]
    if key not in request.user_keys and not any(key in flat(each.tree) for each in recipes):
        OmegaConf.update(config, key, True)


def _all_layers(request: Request, config: DictConfig) -> list[Layer]:
    """Returns the request's files, with those of the recipe and the overlay."""
    choices = config.hydra.runtime.choices
    recipe = [f"{group}={quoted(choices[group])}" for group in ("recipe", "overlay")]
    return selected_files(request.loader, [*lines(request.overrides), *recipe])[1]


def _drop_foreign_keys(
    request: Request, config: DictConfig, group: str, notice: Callable[[str], None]
) -> None:
    """Removes the keys that our files give to a class which does not have them."""
    key = f"{group}._target_"
    if (target := OmegaConf.select(config, key)) is None:
        return
    if not is_built_in(group, str(target)):
        own = [*config_fields(import_target(group, str(target)))]
    elif group == "policy" and target == request.value(key):
        # The keys come from its files, because importing its class is slow.
        own = [
            k for each in request.layers if each.group == group for k in each.tree.get(group, ())
        ]
    else:  # a recipe for another algorithm is a mistake, which the schema reports
        return
    ours = {key for keys in built_in_options(group).values() for key in keys}
    foreign = ours - {"_target_", "scaling", *own}
    keys = [k for k in config[group] if k in foreign and not request.user_has_set(f"{group}.{k}")]
    # A copy of an older release lacks the newer keys, and behaves as their defaults do.
    defaults = optional_keys(group, option_for(group, str(target))) if keys else {}
    if lost := [k for k in keys if k not in defaults or config[group][k] != defaults[k]]:
        names = ", ".join(f"{group}.{key}" for key in lost)
        verb = "is" if len(lost) == 1 else "are"
        notice(f"the recipe's {names} {verb} left out, since {target} has no such setting")
    for key in keys:
        del config[group][key]


def _run_keys(request: Request, config: DictConfig) -> list[str]:
    """Returns the top-level keys, without Hydra's and those that only interpolations read."""
    ours = {*KIND_KEYS, *NAMED_BY, *read_file(CONF / f"{ROOT_CONFIG}.yaml").tree}
    trees = [unresolved(config), *(layer.tree for layer in request.layers)]
    referred = {key[0] for tree in trees for key in referred_keys(tree)}
    for name in map(str, config):
        if name in ours | referred or trees[0][name] == {}:  # as from an empty file
            continue
        for layer in request.layers:
            if layer.package == layer.group == name:
                raise InputError(
                    f"{layer.file.path} puts its keys below `{name}`, which nothing reads. To set "
                    "the run's own keys, add `# @package _global_` as the file's first line."
                )
        raise _unknown_key(name, request)
    return [name for name in map(str, config) if name in ours - {"hydra"}]


def resolved(config: DictConfig, name: str) -> Any:
    with hydra_errors():
        node = config[name]
        if not OmegaConf.is_config(node):
            return node
        for key, example in _REQUIRED_ENV_KEYS.items() if name == "env" else ():
            if OmegaConf.is_missing(node, key):
                example = "my_env:MyEnv" if node.name == "python" else example
                raise InputError(f"env={node.name} needs env.{key}, as in env.{key}={example}.")
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)


def _unknown_key(key: str, request: Request) -> InputError:
    typed = {override.key_or_group for override in request.typed}
    known = [name for name in flat(unresolved(request.draft)) if not name.startswith("hydra")]
    known = [name for name in known if name not in typed and not f"{name}.".startswith(f"{key}.")]
    keys = [*group_options(request.config_dir), *known, "hydra.run.dir", FILE_GROUP]
    return unknown("key", key, keys, "`python -m runner --cfg job` shows every key.")


@contextmanager
def _naming_the_file(request: Request, config: DictConfig) -> Iterator[None]:
    """Adds the file and the line to the error for an unknown key that came from a file."""
    try:
        yield
    except UnknownError as error:
        for layer in reversed(_all_layers(request, config)) if error.kind == "key" else ():
            key = tuple(error.word.removeprefix(f"{layer.package}.").split("."))
            if error.word.startswith(layer.package) and key in layer.file.lines:
                raise InputError(f"{layer.file.place(key)}{error}") from None
        raise
