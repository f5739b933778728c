"""The entry point: picks a command, and turns errors into messages and exit codes."""

import sys
from collections.abc import Sequence
from importlib import import_module

from runner.errors import InputError, RunnerError, unknown

# Each module has `main(words) -> int`.
_COMMANDS = {"eval": "evaluate", "bench": "bench"}


def main(words: Sequence[str]) -> int:
    try:
        module = "train"
        if words and words[0].replace("-", "").isalpha() and not words[0].startswith("-"):
            if words[0] not in _COMMANDS:
                listed = f"The commands are {', '.join(_COMMANDS)}; to train, give KEY=VALUE."
                raise unknown("command", words[0], _COMMANDS, listed)
            module, words = _COMMANDS[words[0]], words[1:]
        status: int = import_module(f"runner.cli.{module}").main(words)
    except RunnerError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except ModuleNotFoundError as error:
        print(f"error: {error}. Run `make`, or `pip install .`, in the checkout.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return status
