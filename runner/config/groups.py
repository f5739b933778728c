"""The config folders, runner's and the user's, and the options in their groups."""

import os
from collections.abc import Callable, Sequence
from glob import glob
from pathlib import Path
from unicodedata import normalize

from runner.errors import InputError, nearest, unknown

_PACKAGE = Path(__file__).resolve().parent.parent
# conf/ is inside the package once it is installed, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SWEEPS = CONF.with_name("sweeps")

# The options of these groups differ in one key: `device=cpu` sets `device.name`.
NAMED_BY = {"device": "name", "wandb": "mode"}
# Each option of these groups has keys of its own, and this key tells which kind it is.
KIND_KEYS = {"env": "name", "algo": "_target_", "policy": "_target_"}
# The option that `GROUP=null` and `~GROUP` stand for.
SWITCHED_OFF = {"wandb": "disabled", "device": "auto", "recipe": "none", "overlay": "none"}


def sweep_files(config_dir: Path | None = None) -> dict[str, Path]:
    """Returns the sweep files by name. A user's file wins over ours."""
    folders = [SWEEPS, config_dir / SWEEPS.name] if config_dir else [SWEEPS]
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def group_options(config_dir: Path | None = None) -> dict[str, list[str]]:
    """Returns the options of each group. As in any Hydra app, every folder is a group."""
    options: dict[str, set[str]] = {}
    for folder in filter(None, (CONF, config_dir)):
        # Every composition lists the files several times, and `Path.glob` is slower.
        for file in glob("*/**/*.yaml", root_dir=folder, recursive=True):  # noqa: PTH207
            group, _, option = file.removesuffix(".yaml").replace(os.sep, "/").partition("/")
            if group not in ("hydra", SWEEPS.name):
                options.setdefault(group, set()).add(option)
    return {group: sorted(options[group]) for group in sorted(options)}


def find_option(kind: str, given: str, options: Sequence[str]) -> str:
    """Finds an option in any case of letters, and however the file system spells its accents."""
    wanted = normalize("NFC", given).casefold().removesuffix(".yaml")
    for option in sorted(options, key=lambda option: option != given):
        if normalize("NFC", option).casefold() == wanted:
            return option
    raise unknown(kind, given, options)


def check_config_dir(config_dir: Path, notice: Callable[[str], None]) -> None:
    """Names each file that replaces one of ours, and each that looks misplaced."""
    if not config_dir.is_dir():
        raise InputError(f"the config folder {config_dir} does not exist.")
    if (config_dir / "config.yaml").exists():
        raise InputError(
            f"{config_dir / 'config.yaml'} would replace all of runner's defaults. To run it, give "
            "it as config=FILE. Beside groups of your own, it needs another name."
        )
    ours = [*group_options(), SWEEPS.name]
    for file in sorted(config_dir.glob("*/**/*.y*ml")):
        path = file.relative_to(config_dir)
        group = path.parts[0]
        if file.suffix != ".yaml":
            notice(f"{file} is not read: its name must end in .yaml")
        elif (CONF / path).exists() or (SWEEPS.parent / path).exists():
            notice(f"{file} takes the place of runner's own {path.as_posix()}")
        elif group not in ours and (guess := nearest(group, ours)):
            notice(f"{file} is not in the group `{guess}`. If it should be, rename its folder")
