"""Sends saved runs to W&B. For a run that is already there, it sends only what is missing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from runner.config.saved import saved_config
from runner.dashboards.settings import changes_in, online, service
from runner.errors import InputError
from runner.logging.wandb import WandbSink, group_of
from runner.storage.reading import SWEEP_SUMMARY, folders_in, read_summary
from runner.storage.run_folder import CONFIG, locked, require_writable

_NAMES = ("project", "entity", "group", "name", "tags", "video", "checkpoint")
_FINISH_SECONDS = 600.0  # long, since no training waits and a checkpoint may be large


def upload(
    paths: Sequence[Path], words: Sequence[str], allow_import: bool, notice: Callable[[str], None]
) -> Iterator[tuple[Path, str | None]]:
    """Yields each folder with its URL. All runs are checked before the first is sent."""
    changes, runs = changes_in(words, _NAMES), []
    for folder in dict.fromkeys(f.resolve() for path in paths for f in folders_in(path)):
        tree = saved_config(folder / CONFIG)
        require_writable(folder, "W&B keeps its files there. Copy the run to another place.")
        if not isinstance(own := tree.get("wandb", {}), dict):
            raise InputError(f"the config of {folder} must have keys below wandb.")
        sweep = next((place for place in folder.parents if (place / SWEEP_SUMMARY).is_file()), None)
        group = own.get("group") or (sweep and group_of(sweep))
        with locked(folder, notice):  # refuses a run that is still training
            runs.append((folder, tree, online(own | {"group": group} | changes)))
    for folder, tree, config in runs:
        with locked(folder, notice), service(f"take {folder}"):
            whole = tree | {"wandb": asdict(config)}
            sink = WandbSink(config, whole, folder, notice, allow_import, _FINISH_SECONDS)
            sink.close(read_summary(folder) or {"status": "unfinished"})
        yield folder, sink.url
