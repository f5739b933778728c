"""Logs to Weights & Biases. The client is imported only when W&B is switched on.

A W&B run mirrors a run's folder: the sink first sends the records that W&B lacks. So the same code
serves a new run, a resume and an upload.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from runner.errors import InputError
from runner.logging.background import Background
from runner.logging.sink import Record, Sink, Summary
from runner.notices import runner_line
from runner.storage.reading import read_records
from runner.storage.run_folder import CHECKPOINTS, Folder, write_json

_LINK_FILE = "wandb.json"
BLOCKING_SECONDS = 5.0  # that training waits for the sink to open
START_SECONDS = 15.0
FINISH_SECONDS = 30.0
VIDEO_SECONDS = 120.0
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
    id: str  # of the folder's W&B run
    asked: list[str | None]  # the config's entity and project
    given: list[str | None]  # those that W&B used; under `wandb agent`, its sweep's
    step: int = -1  # the last step that was sent


@dataclass
class _Outage:
    until: float = 0.0
    reason: str = ""


_outage = _Outage()


class WandbSink:
    """Any call may block or raise, so a training run wraps this sink in `Background`."""

    def __init__(
        self,
        config: WandbConfig,
        tree: Mapping[str, Any],
        folder: Folder,
        notice: Callable[[str], None],
        trusted: bool = True,  # lets the video import the code that the run names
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
        # The link is saved first, because a start that times out may still create the run.
        self._link = earlier or _Link(named or uuid.uuid4().hex[:12], asked, asked)
        self._save_link()
        try:
            self._run = run = wandb.init(
                mode=config.mode,
                id=None if by_agent else self._link.id,
                resume="allow" if online and earlier else None,
                project=None if by_agent else project,
                entity=None if by_agent else entity,
                group=config.group,
                name=config.name,
                tags=config.tags,
                dir=Path(folder),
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
        except Exception:
            with suppress(Exception):  # otherwise the client refuses this id from now on
                wandb.setup().assert_service().inform_finish(self._link.id)
            raise
        self.url = run.url if online else None
        sent = run.step - 1 if online else self._link.step
        self._link = _Link(run.id, asked, [run.entity or entity, run.project or project], sent)
        for record in read_records(Path(folder), notice):
            self._send(record, int(record["step"]))
        self._save_link()

    def log(self, record: Record) -> None:
        self._send(record, int(record["step"]))
        self._save_link()

    def close(self, summary: Summary) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._run.summary.update(dict(summary))
                if summary.get("status") == "finished":
                    self._attach(int(summary["steps"]), Path(scratch))
            finally:
                try:
                    self._run.finish(_EXIT_CODES.get(str(summary.get("status")), 1))
                except TimeoutError:
                    advice = _upload_advice(self._folder)
                    raise TimeoutError(f"the server has not received all of it. {advice}") from None

    def _send(self, row: Mapping[str, Any], step: int) -> None:
        """Skips steps that W&B already has, which a resume after a kill repeats."""
        if step > self._link.step:
            self._link.step = step
            self._run.log(dict(row), step=step, commit=True)

    def _save_link(self) -> None:
        write_json(Path(self._folder, _LINK_FILE), asdict(self._link))

    def _attach(self, steps: int, scratch: Path) -> None:
        import wandb

        if self._config.checkpoint:
            folder = Path(self._folder, CHECKPOINTS)
            if last := max(folder.glob("step_*.safetensors"), default=None):
                self._run.save(last, base_path=folder.parent, policy="now", glob=False)
            else:
                self._notice(f"W&B gets no checkpoint, since {folder} has none")
        # The video goes one step after the last record, whose row is closed.
        if self._config.video and self._link.step <= steps and self._play(gif := scratch / "a.gif"):
            self._send({"video": wandb.Video(str(gif), format="gif")}, steps + 1)
            self._save_link()

    def _play(self, out: Path) -> bool:
        """Renders in a subprocess, because an env's renderer may crash or hang."""
        command: list[Any] = [sys.executable, "-m", "runner", "play", Path(self._folder), "-o", out]
        try:
            error = subprocess.run(
                command + ["--allow-import"] * self._trusted,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=VIDEO_SECONDS,
            ).stderr.strip()
        except subprocess.TimeoutExpired:
            error = f"it was not done in {VIDEO_SECONDS:.0f} s"
        if not out.exists():
            reason = error.rpartition("\n")[2].removeprefix("error: ").rstrip(".")
            self._notice(f"W&B gets no video: {reason or 'the rendering process died'}")
        return out.exists()


def in_background(
    config: WandbConfig,
    tree: Mapping[str, Any],
    folder: Folder,
    notice: Callable[[str], None],
    announce: Callable[[str], None],
) -> Sink:
    """Opens the sink of a training run, which goes offline if W&B cannot start online."""

    def start() -> WandbSink:
        if config.mode == "online":
            if time.monotonic() >= _outage.until:
                try:
                    sink = WandbSink(config, tree, folder, notice)
                except Exception as error:
                    _outage.until = time.monotonic() + _SECONDS_BETWEEN_TRIES
                    _outage.reason = error_line(error)
                else:
                    announce(f"W&B run: {sink.url}")
                    return sink
            notice(
                f"W&B logs offline, because it could not start online: {_outage.reason}. "
                f"{_upload_advice(folder)}"
            )
        return WandbSink(replace(config, mode="offline"), tree, folder, notice)

    # This leaves time for a failed online start, its look-ups, and the offline start.
    close_timeout = 3 * START_SECONDS + VIDEO_SECONDS * config.video + FINISH_SECONDS
    return Background(start, BLOCKING_SECONDS, close_timeout)


def group_of(folder: Path) -> str:
    """Names the W&B group of a multirun or sweep. By default, that is DAY/TIME."""
    return "/".join(part for part in folder.absolute().parts[1:][-2:] if part != "outputs")


def error_line(error: BaseException) -> str:
    return (str(error).strip().partition("\n")[0] or type(error).__name__).rstrip(".")


def _upload_advice(folder: Folder) -> str:
    return f"To send it later: {runner_line('upload', os.fspath(folder))}"


def _read_link(folder: Folder, notice: Callable[[str], None]) -> _Link | None:
    if not (path := Path(folder, _LINK_FILE)).exists():
        return None
    with suppress(OSError, TypeError, ValueError):
        return _Link(**json.loads(path.read_bytes()))
    notice(f"{path} cannot be read, so W&B gets a new run")
    return None
