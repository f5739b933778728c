"""An argument parser whose errors read like all the others."""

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


def add_allow_import(parser: Parser, what: str) -> None:
    told = f"import {what} from outside runner that the run names; this runs its code"
    parser.add_argument("--allow-import", action="store_true", help=told)


def count_of(option: str, text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{option} takes whole numbers from {least}, not '{text}'.")
    return int(text)
