"""The folder of config files, and the options in its groups."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package once installed, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def group_options() -> dict[str, list[str]]:
    return {
        group.name: sorted(
            f.relative_to(group).with_suffix("").as_posix() for f in group.rglob("*.yaml")
        )
        for group in sorted(CONF.iterdir())
        if group.is_dir()
    }
