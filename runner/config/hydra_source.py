"""Gives Hydra our config folders, so that each file is read by yaml_file.py."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra import version
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.groups import CONF, KIND_KEYS, NAMED_BY
from runner.config.hydra_internals import ConfigLoaderImpl, create_config_search_path
from runner.config.limits import require_bounded
from runner.config.yaml_file import ConfigFile, read_file
from runner.errors import InputError

ROOT_CONFIG = "config"  # conf/config.yaml
FILE_GROUP = "config"  # `config=FILE` is a group whose options are the paths of files anywhere
HYDRA_LOCK = threading.RLock()  # Hydra keeps its state in singletons, which all threads share
_SCHEME = "runner"
_GLOBAL = "_global_"


def config_loader(config_dir: Path | None) -> ConfigLoader:
    """Makes a loader that looks in `config_dir` first. A calling Hydra app keeps its own loader."""
    with HYDRA_LOCK:
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "runner")
        Plugins.instance().register(Source)
        search_path = create_config_search_path(f"{_SCHEME}://{CONF}")
        if config_dir:
            url = f"{_SCHEME}://{config_dir.absolute()}"
            search_path.prepend("user", url, SearchPathQuery("main"))
        return ConfigLoaderImpl(search_path)


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Guards calls to Hydra or OmegaConf, and turns their errors into a one-line `InputError`."""
    try:
        with HYDRA_LOCK:
            yield
    except (HydraException, OmegaConfBaseException) as error:
        causes = [error, *filter(None, [error.__cause__])]
        text = ": ".join(str(cause).split("\n\n")[0].split("\n    full_key")[0] for cause in causes)
        if key := getattr(error, "full_key", None):
            text = f"{key}: {text}"
        raise InputError(" ".join(text.split())) from None
    except RecursionError:
        raise InputError(
            "the config has a cycle: a file's `defaults` or an interpolation leads back to itself."
        ) from None


def option_of(path: Path) -> str:
    """Encodes a path as an option, in which Hydra finds no folder, package or interpolation."""
    return quote(str(path), safe="", errors="surrogateescape")


def escaped(node: Any) -> Any:
    """Escapes each `${`, so that OmegaConf takes values that are already resolved as text."""
    if isinstance(node, dict):
        return {key: escaped(value) for key, value in node.items()}
    if isinstance(node, list):
        return [escaped(value) for value in node]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", node) if isinstance(node, str) else node


def chosen_options(file: ConfigFile) -> dict[str, str]:
    """Returns the lines of a `config=` file that choose an option, such as `env: pong`."""
    groups = (*KIND_KEYS, "recipe", "overlay")
    return {group: file.tree[group] for group in groups if isinstance(file.tree.get(group), str)}


def nested(tree: Any, package: str) -> dict[str, Any]:
    """Places a tree below a dotted key."""
    for name in reversed(package.split(".") if package else []):
        tree = {name: tree}
    return dict(tree)


class Source(ConfigSource):
    """One config folder. A `config_path` is Hydra's name for a file, such as `env/pong`."""

    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path == FILE_GROUP or Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith(f"{FILE_GROUP}/") or self._path_of(config_path).is_file()

    def _path_of(self, config_path: str) -> Path:
        if config_path.startswith(f"{FILE_GROUP}/"):
            return Path(unquote(config_path.partition("/")[2], errors="surrogateescape"))
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")

    def read(self, config_path: str) -> tuple[ConfigFile, dict[str, Any], str | None]:
        """Returns the file, its keys as Hydra should see them, and its package."""
        file = read_file(self._path_of(config_path))
        group = config_path.partition("/")[0] if "/" in config_path else ""
        tree = escaped(file.tree) if file.format_version else dict(file.tree)
        header = re.search(r"^\s*#\s*@package[ \t]+(\S+)", file.heading, re.MULTILINE)
        holds_any_key = group in ("recipe", "overlay", FILE_GROUP)
        package = header[1] if header else _GLOBAL if holds_any_key else None
        if package == _GLOBAL:
            for name in chosen_options(file) if group == FILE_GROUP else ():
                del tree[name]  # config_option.py has made overrides of these
            for name, key in NAMED_BY.items():
                if isinstance(tree.get(name), str):
                    tree[name] = {key: tree[name]}
            _require_sections(tree, file)
        # Each file is measured alone too, since merging files resolves some interpolations.
        home = (package or group).removeprefix(_GLOBAL).strip(".")
        depth = home.count(".") + bool(home)
        require_bounded(nested(tree, home), lambda key: file.place(key[depth:]))
        return file, tree, package

    def load_config(self, config_path: str) -> ConfigResult:
        file, tree, package = self.read(config_path)
        try:
            config = OmegaConf.create(tree)
        except OmegaConfBaseException as error:
            place = file.place(tuple(re.findall(r"[^][.]+", str(error.full_key))))
            raise InputError(f"{place}{str(error).splitlines()[0]}.") from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        """Hydra asks this for the options of a group, to expand `glob(*)`."""
        return sorted(file.stem for file in Path(self.path, config_path).glob("*.yaml"))


def _require_sections(tree: dict[str, Any], file: ConfigFile) -> None:
    for name, node in tree.items():
        place = file.place((str(name),))
        section, _, rest = str(name).partition(".")
        if rest:
            raise InputError(f"{place}in a file, write {name} as {rest}, indented below {section}.")
        if name in (*KIND_KEYS, *NAMED_BY, "hydra") and not isinstance(node, dict):
            raise InputError(f"{place}{name} must have keys, indented below it. Or leave it out.")
