"""Weights & Biases. This is the only file that imports wandb, and only when it is switched on."""

from collections.abc import Callable, Mapping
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

        try:
            self._run = start(config.mode)
        except wandb.Error as error:
            if config.mode != "online":
                raise
            notice(f"W&B logs offline, because it could not start online: {error}")
            self._run = start("offline")

    def log(self, record: Record) -> None:
        self._run.log(dict(record), step=int(record["step"]), commit=True)

    def close(self, summary: Summary) -> None:
        self._run.summary.update(dict(summary))
        self._run.finish(exit_code=0 if summary["status"] == "finished" else 1)
