"""The folders of config files, ours and a user's, and the options in their groups."""

from collections.abc import Callable
from pathlib import Path

from runner.errors import InputError, nearest

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package once installed, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SWEEPS = CONF.with_name("sweeps")


def sweep_files(own: Path | None = None) -> dict[str, Path]:
    """By name. A user's file wins over ours."""
    folders = [SWEEPS, *([own / SWEEPS.name] if own else [])]
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def group_options(own: Path | None = None) -> dict[str, list[str]]:
    return {
        group.name: sorted(
            {
                file.relative_to(folder / group.name).with_suffix("").as_posix()
                for folder in filter(None, (CONF, own))
                for file in (folder / group.name).rglob("*.yaml")
            }
        )
        for group in sorted(CONF.iterdir())
        if group.is_dir()
    }


def check_own_folder(own: Path, notice: Callable[[str], None]) -> None:
    """A user's file wins over ours of the same name. Says so, and names any that is never read."""
    if not own.is_dir():
        raise InputError(f"the config folder {own} does not exist.")
    if (own / "config.yaml").exists():
        raise InputError(
            f"{own / 'config.yaml'} would replace all of runner's defaults. To run it, give it as "
            "config=FILE. Beside groups of your own, it needs another name."
        )
    groups = group_options()
    for file in sorted(own.rglob("*.y*ml")):
        path = file.relative_to(own)
        if path.parts[0] not in (*groups, "hydra", SWEEPS.name):
            guess = nearest(path.parts[0], [*groups, SWEEPS.name]) if path.parts[1:] else None
            advice = (
                f"rename its folder to {guess}" if guess else f"the groups are {', '.join(groups)}"
            )
            notice(f"{file} is in no group, and is not read by itself; {advice}")
        elif file.suffix != ".yaml":
            notice(f"{file} is not read: its name must end in .yaml")
        elif (CONF / path).exists() or (SWEEPS.parent / path).exists():
            notice(f"{file} takes the place of runner's own {path.as_posix()}")
