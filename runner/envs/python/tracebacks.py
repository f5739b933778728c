"""Turns an exception inside a user's env into an error that shows only their stack frames."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.envs.observations import SpaceError
from runner.errors import EnvError, RunnerError

_PACKAGE = Path(__file__).parents[2]


@contextmanager
def user_traceback(name: str, kind: type[RunnerError] = EnvError) -> Iterator[None]:
    try:
        yield
    except SpaceError as mismatch:
        raise kind(f"in the env {name}, {mismatch}.") from None
    except RunnerError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in report.stack if _PACKAGE not in Path(frame.filename).parents]
        report.stack[:] = [frame for frame in frames if "contextlib" not in frame.filename]
        raise kind(
            f"the env {name} raised an exception:\n{''.join(report.format()).rstrip()}"
        ) from error
