"""Runs an experiment: every arm on every env with every seed, as one multirun.

The runs of one arm on one env are in a folder whose name ends with a digest of their config and
their code. A later command reuses them only if it arrives at the same digest.
"""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner import __version__
from runner.config.experiment_file import ExperimentFile, require_single_values
from runner.config.grid import Template
from runner.config.hydra_source import hydra_errors
from runner.config.overrides import Choice, require_few_jobs
from runner.config.request import MULTIRUN, first_request
from runner.config.saved import saved_config
from runner.config.trees import Tree, with_values
from runner.errors import DamageError, InputError
from runner.launch.demand import check_jobs
from runner.launch.job_list import Base, Entry, split_words
from runner.launch.multirun import (
    FOLDER_KEY,
    Finished,
    base_of,
    master_config,
    new_job_list,
    prepare,
    run_jobs,
)
from runner.notices import Notices, counted, ignore_note
from runner.storage.reading import flat, is_run, is_settled, read_error
from runner.storage.run_folder import (
    CONFIG,
    PROVENANCE,
    locked,
    refusing_unwritable,
    require_free,
    write_atomically,
)

if TYPE_CHECKING:
    from runner.config.schema import EnvProbes

LISTING = "experiment.json"
FORMAT_VERSION = 1
_RUNS, _OUTDATED = "runs", ".outdated"  # a report skips a folder whose name starts with a dot
# These keys do not affect what a run learns or logs. A header counts by its content.
_IGNORED = (
    *("seed", "threads", "rank_timeout", "wandb.", "checkpoint.", "init_from"),
    *("log.console", "log.curve", "log.tensorboard"),
    *("env.workers", "env.timeout", "env.source", "env.source_sha256"),
)


@dataclass(frozen=True)
class _Cell:
    """One arm on one env."""

    arm: str
    env: str
    words: list[str]
    template: Template
    base: Base
    settings: Tree  # the checked values that count
    digest: str

    @property
    def folder(self) -> str:
        return f"{_RUNS}/{_file_name(self.arm)}/{_file_name(self.env)}_{self.digest}"


def _file_name(label: str) -> str:
    name = re.sub(r"[^\w+=-]+", "_", label).strip("_").encode()[:80].decode(errors="ignore")
    is_reserved = re.fullmatch(r"(?i)|con|prn|aux|nul|com\d|lpt\d", name)  # on Windows
    return f"{name}_" if is_reserved else name


def run_experiment(
    file: ExperimentFile, words: Sequence[str], config_dir: Path | None, notices: Notices
) -> Finished:
    """`words` are the command line's overrides, which win over the file's."""
    require_single_values(list(words), ("seed", "env"))
    require_few_jobs(len(file.arms) * len(file.envs) * len(file.seeds))
    from_file, shared = split_words(file.overrides, notices)
    given, words = split_words(words, notices)
    first = first_request([MULTIRUN, *shared, *words], config_dir, notices)
    first.refuse(("hydra.sweep.subdir",), "An experiment names its runs' folders itself.")
    settings = prepare(first, from_file | given)
    probes: EnvProbes = {}
    cells: list[_Cell] = []
    for env, env_words in file.envs.items():
        budget = None
        for arm, arm_words in file.arms.items():
            own = [*shared, *env_words, *arm_words, *words]
            try:
                request = first.with_overrides([MULTIRUN, *own, "seed=0"])
                if request.value("hydra.sweeper.params"):
                    raise InputError("hydra.sweeper.params would have no effect. Make each an arm.")
                if budget and not request.user_has_set("total_steps"):
                    own.append(f"total_steps={budget}")
                    request = first.with_overrides([MULTIRUN, *own, "seed=0"])
                cells.append(_cell(arm, env, own, Template(request, probes)))
            except InputError as error:
                raise InputError(f"{file.source.path}: {arm} on {env}: {error}") from None
            budget = budget or cells[-1].settings["total_steps"]
    cells = _with_own_folders(cells, notices)

    folder = Path("outputs", _file_name(file.name)).absolute()
    if first.user_has_set(FOLDER_KEY):
        with hydra_errors():
            folder = Path(cells[0].template.composed.config.hydra.sweep.dir).absolute()
    # Seed by seed, so that an experiment that is stopped early has all its arms.
    runs = [(seed, index) for seed in file.seeds for index in range(len(cells))]
    jobs = [_job(number, seed, index, cells[index]) for number, (seed, index) in enumerate(runs)]
    job_list = new_job_list([cell.base for cell in cells], jobs, settings, first, folder)
    job_list = replace(job_list, is_experiment=True)
    demand = check_jobs(job_list, jobs)
    if not os.path.lexists(folder / LISTING):
        require_free(folder, FOLDER_KEY)
        if os.path.lexists(folder / _RUNS):
            raise InputError(f"{folder} already has {_RUNS}/. Give another folder as {FOLDER_KEY}.")
    with refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, notices):
        listing = _listing(file, [(cells[job.base], job) for job in jobs])
        with refusing_unwritable(folder):
            _write_listing(folder, listing)
            _sort_folders(folder, cells, notices)
            _set_aside_changed_runs(folder, cells, jobs, notices)
        left = [job for job in jobs if not is_settled(folder / job.folder)]
        if len(left) < len(jobs):
            notices(f"{len(jobs) - len(left):,} of the {len(jobs):,} runs are up to date")
        config = master_config(cells[0].template.composed, folder)
        try:
            return run_jobs(folder, job_list, left, demand, config, notices)
        except KeyboardInterrupt:
            update_errors(folder)
            raise


def _cell(arm: str, env: str, words: list[str], template: Template) -> _Cell:
    from runner.launch.init_from import initial_policy
    from runner.launch.jobs import plan_run  # late, since it imports torch
    from runner.storage.checkpoint import weights_sha256
    from runner.training.build_policy import build_policy

    plan, tree = plan_run(template.composed, ignore_note)
    base, weights = base_of(template, always_hash=True), None
    if initial := initial_policy(plan, tree, ignore_note):
        initial.restore(policy := build_policy(plan.config, plan.spaces))
        weights = weights_sha256(policy)
    settings = _settings(tree)
    facts = [__version__, sorted(settings.items()), sorted(base.code.items()), weights]
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:10]
    return _Cell(arm, env, words, template, base, settings, digest)


def _settings(tree: Tree) -> Tree:
    return {
        key: value
        for key, value in flat(tree).items()
        if key not in _IGNORED and f"{key.partition('.')[0]}." not in _IGNORED
    }


def _with_own_folders(cells: Sequence[_Cell], notices: Notices) -> list[_Cell]:
    """Cells with the same settings, such as two arms that differ in nothing, get other digests."""
    first: dict[str, _Cell] = {}
    for cell in cells:
        if (same := first.get(cell.digest)) and same.env == cell.env:
            notices(f"the arms {same.arm} and {cell.arm} have the same settings on {cell.env}")
        while cell.digest in first:
            cell = replace(cell, digest=hashlib.sha256(cell.digest.encode()).hexdigest()[:10])
        first[cell.digest] = cell
    return list(first.values())


def _job(number: int, seed: int, index: int, cell: _Cell) -> Entry:
    choices = [*map(Choice, cell.words), Choice(f"seed={seed}", "seed", seed)]
    words = [each.line for each in choices if not each.line.lstrip("+").startswith("hydra")]
    values, _ = cell.template.fill(choices, number)
    label = f"{cell.arm} on {cell.env}, seed {seed}"
    return Entry(number, label, words, index, values, f"{cell.folder}/seed_{seed}")


def _sort_folders(folder: Path, cells: Sequence[_Cell], notices: Notices) -> None:
    """Moves each cell's earlier runs into place, wherever they are, and all other runs aside."""
    found = [
        path
        for place in (_OUTDATED, _RUNS)
        for path in (folder / place).glob("*/*")
        if re.fullmatch(r".*_[0-9a-f]{10}", path.name) and path.is_dir()
    ]
    by_digest = {path.name[-10:]: path for path in found}
    for cell in cells:
        if (earlier := by_digest.get(cell.digest)) and not (folder / cell.folder).exists():
            _move(earlier, folder / cell.folder)
    wanted = [path for cell in cells if (path := folder / cell.folder).exists()]
    for path in found:
        if path.is_relative_to(folder / _RUNS) and path.exists():
            if any(path.samefile(each) for each in wanted):
                continue
            name, count = path.relative_to(folder / _RUNS), sum(map(is_run, path.iterdir()))
            _set_aside(folder, path)
            notices(
                f"{name} has {counted(count, 'run')} with a config or code that the experiment no "
                f"longer has. It moves to {_OUTDATED}/, and is not used"
            )


def _set_aside_changed_runs(
    folder: Path, cells: Sequence[_Cell], jobs: Sequence[Entry], notices: Notices
) -> None:
    """A run that the user has resumed by itself may have taken other values."""
    for job in jobs:
        run, cell = folder / job.folder, cells[job.base]
        if not (run / PROVENANCE / "launch_002.json").exists() or not is_run(run):
            continue
        saved = _settings(saved_config(run / CONFIG))
        own = flat(with_values(cell.base.tree, job.values))
        by_seed = {key for key, value in flat(cell.base.tree).items() if own.get(key) != value}
        for key in cell.settings.keys() - by_seed:
            if repr(saved.get(key)) != repr(cell.settings[key]):
                _set_aside(folder, run)
                notices(
                    f"{job.label} was resumed with {key}={saved.get(key)}. "
                    f"It moves to {_OUTDATED}/, and runs again"
                )
                break


def _set_aside(folder: Path, path: Path) -> None:
    arm, *rest = path.relative_to(folder / _RUNS).parts
    names = (folder / _OUTDATED / f"{arm}{f'_{n}' * (n > 1)}" for n in itertools.count(1))
    _move(path, next(each for name in names if not (each := name / "_".join(rest)).exists()))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
    with suppress(OSError):
        source.parent.rmdir()  # if it is empty now


def _listing(file: ExperimentFile, runs: Sequence[tuple[_Cell, Entry]]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "name": file.name,
        "arms": list(file.arms),
        "envs": list(file.envs),
        "seeds": file.seeds,
        "report": file.report or {},
        "runs": [
            {"arm": cell.arm, "env": cell.env, "seed": job.values["seed"], "folder": job.folder}
            for cell, job in runs
        ],
    }


def _write_listing(folder: Path, listing: dict[str, Any]) -> None:
    runs = [run | {"error": read_error(folder / run["folder"])} for run in listing["runs"]]
    text = json.dumps(listing | {"runs": runs}, indent=1)
    write_atomically(folder / LISTING, text.encode() + b"\n")


def update_errors(folder: Path) -> None:
    """Copies the jobs' errors into the listing, from which the report is made."""
    with refusing_unwritable(folder):
        try:
            _write_listing(folder, json.loads((folder / LISTING).read_bytes()))
        except (FileNotFoundError, LookupError, TypeError, ValueError):
            advice = "Run the experiment's file again, which keeps the runs."
            raise DamageError(f"{folder / LISTING} is missing or damaged. {advice}") from None
