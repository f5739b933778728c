"""`python -m runner sweep=NAME [overrides]`."""

from argparse import Namespace
from collections.abc import Sequence

from runner.config.groups import sweep_files
from runner.errors import InputError

_KEY = "sweep="


def is_asked_for(words: Sequence[str]) -> bool:
    return any(word.lstrip("+").startswith((_KEY, "sweep.")) for word in words)


def run(arguments: Namespace) -> int:
    """Takes the arguments of the command that trains."""
    names = [word for word in arguments.overrides if word.lstrip("+").startswith(_KEY)]
    if len(names) != 1:
        raise InputError(
            "a sweep needs one sweep=NAME, which is the path of a .yaml file or one of: "
            f"{', '.join(sweep_files(arguments.config_dir))}."
        )
    if arguments.multirun or arguments.cfg:
        option = "-m" if arguments.multirun else "--cfg"
        raise InputError(f"{option} does not go with sweep=NAME. Leave one of them out.")
    from runner.search.launch import start

    words = [word for word in arguments.overrides if word not in names]
    start(names[0].partition("=")[2], words, arguments.config_dir)
    return 0
