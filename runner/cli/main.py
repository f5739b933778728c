"""The entry point: picks a command, and turns errors into messages and exit codes."""

import signal
from collections.abc import Sequence
from importlib import import_module

from runner.errors import InputError, RunnerError, signal_of, unknown
from runner.notices import say
from runner.training.signals import stop_signals

# Each command is a module of this package, with `main(words) -> int`.
_COMMANDS = (
    *("experiment", "resume", "eval", "play", "tournament", "export"),
    *("report", "upload", "workspace"),
    *("bench", "doctor", "new-env", "check-env"),
)


def _stop(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


def main(words: Sequence[str]) -> int:
    # These end a command as Ctrl-C does. Under nohup, SIGHUP stays ignored.
    stops = [number for number in stop_signals() if number != signal.SIGINT]
    before = {s: signal.signal(s, _stop) for s in stops if signal.getsignal(s) != signal.SIG_IGN}
    try:
        module = "train"
        if words and words[0].replace("-", "").isalpha() and not words[0].startswith("-"):
            if words[0] not in _COMMANDS:
                listed = f"The commands are {', '.join(_COMMANDS)}; to train, give KEY=VALUE."
                raise unknown("command", words[0], _COMMANDS, listed)
            module, words = words[0].replace("-", "_"), words[1:]
        status: int = import_module(f"runner.cli.{module}").main(words)
    except RunnerError as error:
        say(f"error: {error}", stderr=True)
        return 2 if isinstance(error, InputError) else 1
    except ModuleNotFoundError as error:
        say(f"error: {error}. Run `make`, or `pip install .`, in the checkout.", stderr=True)
        return 2
    except KeyboardInterrupt as stop:
        cause = signal_of(stop)
        say(f"stopped by {cause.name}", stderr=True)
        return 128 + cause
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status
