"""An argument parser that raises InputError, and the arguments that commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from runner.errors import InputError, unknown


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str = "") -> None:
        super().__init__(
            prog=f"python -m runner {command}".strip(),
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        arguments, rest = self.parse_known_intermixed_args(words)
        if rest:
            options = list(self._option_string_actions)
            listed = f"The options are {', '.join(options)}; config keys are given as KEY=VALUE."
            raise unknown("option", rest[0], options, listed)
        return arguments

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def add_config_dir(parser: Parser) -> None:
    parser.add_argument(
        "-cd",
        "--config-dir",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="your own folder of env/, recipe/ and other config files",
    )


def add_run(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or one checkpoint file")


def add_overrides(parser: Parser, keys: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=keys)


def add_allow_import(parser: Parser, what: str) -> None:
    text = f"allow importing {what} that the run names from outside runner; this runs its code"
    parser.add_argument("--allow-import", action="store_true", help=text)


def count_of(option: str, text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{option} takes whole numbers from {least}, not '{text}'.")
    return int(text)
