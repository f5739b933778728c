"""Weights & Biases. It is imported only when it is switched on.

A W&B run mirrors a run's folder: whenever it is opened, it first gets the records that it lacks.
So a new run, a resumed one and an upload are the same thing.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from runner.errors import InputError
from runner.logging.background import Background
from runner.logging.sink import Record, Sink, Summary
from runner.notices import runner_line
from runner.storage.reading import read_records
from runner.storage.run_folder import CHECKPOINTS, write_json

LINK = "wandb.json"
HEAD_START_SECONDS = 5.0
START_SECONDS = 15.0
FINISH_SECONDS = 30.0
FILM_SECONDS = 120.0
# So that hundreds of trials do not each wait for a server that is down.
_SECONDS_BETWEEN_TRIES = 300.0
_EXIT_CODES = {"finished": 0, "stopped": 255}  # W&B shows 255 as killed, and 1 as failed
_NOT_IN_PROJECT = "/\\#?%:"


@dataclass(frozen=True)
class WandbConfig:
    mode: Literal["disabled", "offline", "online"]
    project: str
    entity: str | None
    group: str | None
    name: str | None
    tags: tuple[str, ...]
    video: bool = False
    checkpoint: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.project) <= 128 or {*self.project} & {*_NOT_IN_PROJECT}:
            raise InputError(
                f"wandb.project={self.project} is not allowed. W&B takes 1 to 128 characters, "
                f"and none of {' '.join(_NOT_IN_PROJECT)}"
            )
        if not all(0 < len(tag) <= 64 for tag in self.tags):
            raise InputError("each of wandb.tags must have 1 to 64 characters.")


@dataclass
class _Link:
    """Which W&B run a folder is."""

    id: str
    asked: list[str | None]  # the config's entity and project
    given: list[str | None]  # W&B's, which under `wandb agent` are its sweep's
    step: int = -1  # the last that was handed over; offline, nothing else knows it


@dataclass
class _Outage:
    until: float = 0.0
    reason: str = ""


_outage = _Outage()


class WandbSink:
    """Every call may wait for the network, or raise: in a training run it sits in a `Background`.

    `trusted` lets the video import the code that the run names.
    """

    def __init__(
        self,
        config: WandbConfig,
        tree: Mapping[str, Any],
        folder: Path,
        notice: Callable[[str], None],
        trusted: bool = True,
        finish_seconds: float | None = None,
    ) -> None:
        import wandb

        self._config, self._folder, self._notice, self._trusted = config, folder, notice, trusted
        online, earlier = config.mode == "online", _read_link(folder, notice)
        if online and not wandb.login(prompt=False, verify=False):
            raise InputError("there is no API key. Run `wandb login`, or set WANDB_API_KEY")
        asked = [config.entity, config.project]
        entity, project = earlier.given if earlier and earlier.asked == asked else asked
        by_agent = "WANDB_SWEEP_ID" in os.environ
        if (named := os.environ.get("WANDB_RUN_ID")) and not by_agent:
            named = None
            notice("WANDB_RUN_ID is not read: each run folder is a W&B run of its own")
        # Noted first: a start that times out may still have made the run on the server.
        self._link = earlier or _Link(named or uuid.uuid4().hex[:12], asked, asked)
        self._note()
        with _released_on_failure(self._link.id):
            self._run = run = wandb.init(
                mode=config.mode,
                id=None if by_agent else self._link.id,
                resume="allow" if online and earlier else None,
                project=None if by_agent else project,
                entity=None if by_agent else entity,
                group=config.group,
                name=config.name,
                tags=config.tags,
                dir=folder,
                config=dict(tree),
                reinit="create_new",  # leaves a run of the caller's own alone
                settings=wandb.Settings(
                    console="off",
                    silent=True,
                    init_timeout=START_SECONDS,
                    finish_timeout=finish_seconds or FINISH_SECONDS,
                    finish_timeout_raises=True,
                ),
            )
        self.url = run.url if online else None
        has = run.step - 1 if online else self._link.step
        self._link = _Link(run.id, asked, [run.entity or entity, run.project or project], has)
        self._note()
        for record in read_records(folder, notice):
            self._send(record, int(record["step"]))
        self._note()

    def log(self, record: Record) -> None:
        if self._send(record, int(record["step"])):
            self._note()

    def close(self, summary: Summary) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._run.summary.update(dict(summary))
                if summary.get("status") == "finished":
                    self._attach(int(summary["steps"]), Path(scratch))
            finally:
                self._finish(_EXIT_CODES.get(str(summary.get("status")), 1))

    def _finish(self, code: int) -> None:
        try:
            self._run.finish(code)
        except TimeoutError:
            raise TimeoutError(
                f"the server has not taken all of the run. {_later(self._folder)}"
            ) from None

    def _send(self, row: Mapping[str, Any], step: int) -> bool:
        """After a kill, a resume makes records anew that W&B has already."""
        if step <= self._link.step:
            return False
        self._link.step = step
        self._run.log(dict(row), step=step, commit=True)
        return True

    def _note(self) -> None:
        write_json(self._folder / LINK, asdict(self._link))

    def _attach(self, steps: int, scratch: Path) -> None:
        import wandb

        if self._config.checkpoint:
            if last := max((self._folder / CHECKPOINTS).glob("step_*.safetensors"), default=None):
                self._run.save(last, base_path=self._folder, policy="now", glob=False)
            else:
                self._notice(f"W&B gets no checkpoint, since {self._folder / CHECKPOINTS} has none")
        # One step after the last record, whose row is closed.
        if self._config.video and self._link.step <= steps and self._film(gif := scratch / "a.gif"):
            self._send({"video": wandb.Video(str(gif), format="gif")}, steps + 1)
            self._note()

    def _film(self, out: Path) -> bool:
        """In a process of its own, where an env's drawing can crash or hang at no cost."""
        words = ["play", str(self._folder), "-o", str(out), *["--allow-import"] * self._trusted]
        try:
            said = subprocess.run(
                [sys.executable, "-m", "runner", *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=FILM_SECONDS,
                check=False,
            ).stderr.strip()
        except subprocess.TimeoutExpired:
            said = f"it was not done in {FILM_SECONDS:.0f} s"
        if not out.exists():
            reason = said.rpartition("\n")[2].removeprefix("error: ").rstrip(".")
            self._notice(f"W&B gets no video: {reason or 'the process that films has died'}")
        return out.exists()


def in_background(
    config: WandbConfig,
    tree: Mapping[str, Any],
    folder: Path,
    notice: Callable[[str], None],
    announce: Callable[[str], None],
) -> Sink:
    """For a training run, which goes offline where W&B cannot start online."""

    def start() -> WandbSink:
        if config.mode == "online":
            if time.monotonic() >= _outage.until:
                try:
                    sink = WandbSink(config, tree, folder, notice)
                except Exception as error:
                    _outage.until = time.monotonic() + _SECONDS_BETWEEN_TRIES
                    _outage.reason = problem(error)
                else:
                    announce(f"W&B run: {sink.url}")
                    return sink
            notice(
                f"W&B logs offline, because it could not start online: {_outage.reason}. "
                f"{_later(folder)}"
            )
        return WandbSink(replace(config, mode="offline"), tree, folder, notice)

    # Time for a start that fails and for the one that follows, each with its look-ups.
    patience = 3 * START_SECONDS + FILM_SECONDS * config.video + FINISH_SECONDS
    return Background(start, HEAD_START_SECONDS, patience)


@contextmanager
def _released_on_failure(name: str) -> Iterator[None]:
    """The client's service keeps the id of a start that has failed, and refuses it from then on."""
    import wandb

    try:
        yield
    except Exception:
        with suppress(Exception):
            wandb.setup().assert_service().inform_finish(name)
        raise


def group_of(folder: Path) -> str:
    """For the runs of a multirun or a sweep: DAY/TIME, where its folder is the default one."""
    return "/".join(part for part in folder.absolute().parts[1:][-2:] if part != "outputs")


def problem(error: BaseException) -> str:
    """W&B's messages run to several lines."""
    return (str(error).strip().partition("\n")[0] or type(error).__name__).rstrip(".")


def _later(folder: Path) -> str:
    return f"To send it later: {runner_line('upload', str(folder))}"


def _read_link(folder: Path, notice: Callable[[str], None]) -> _Link | None:
    if not (path := folder / LINK).exists():
        return None
    with suppress(OSError, TypeError, ValueError):
        link = _Link(**json.loads(path.read_bytes()))
        if isinstance(link.id, str) and isinstance(link.step, int) and len(link.given) == 2:
            return link
    notice(f"{path} cannot be read, so W&B gets a new run")
    return None
