"""Weights & Biases. This is the only file that imports wandb, and only when it is switched on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from runner.runs.sinks.sink import Record, Summary

_START_SECONDS = 20.0


@dataclass(frozen=True)
class WandbConfig:
    mode: Literal["disabled", "offline", "online"]
    project: str
    entity: str | None
    group: str | None
    name: str | None
    tags: tuple[str, ...]


class WandbSink:
    def __init__(
        self,
        config: WandbConfig,
        tree: Mapping[str, Any],
        folder: Path,
        notice: Callable[[str], None],
    ) -> None:
        import wandb

        def start(mode: Literal["disabled", "offline", "online"]) -> wandb.Run:
            return wandb.init(
                mode=mode,
                project=config.project,
                entity=config.entity,
                group=config.group,
                name=config.name,
                tags=config.tags,
                dir=folder,
                config=dict(tree),
                reinit="create_new",  # leaves a run of the caller's own alone
                settings=wandb.Settings(console="off", quiet=True, init_timeout=_START_SECONDS),
            )

        self._notice = notice
        self._run: wandb.Run | None = None
        with self._harmless():
            try:
                self._run = start(config.mode)
            except wandb.Error as error:
                if config.mode != "online":
                    raise
                notice(f"W&B logs offline, because it could not start online: {error}")
                self._run = start("offline")

    def log(self, record: Record) -> None:
        if self._run is not None:
            with self._harmless():
                self._run.log(dict(record), step=int(record["step"]), commit=True)

    def close(self, summary: Summary) -> None:
        if self._run is not None:
            with self._harmless():
                self._run.summary.update(dict(summary))
                self._run.finish(exit_code=0 if summary["status"] == "finished" else 1)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """The run folder has everything, so a dashboard is not worth a run."""
        try:
            yield
        except Exception as error:
            self._run = None
            self._notice(f"W&B logs no more: {type(error).__name__}: {error}")
