"""multirun.json, from which a multirun is resumed, and the outcomes of the jobs that it lists."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import yaml

from runner.config.overrides import MOST_JOBS, parse, single_value
from runner.config.trees import Tree, with_values
from runner.config.values import Checker
from runner.errors import DamageError, InputError, unknown
from runner.ranges import Positive, Range, Threads
from runner.storage.reading import ERROR, is_run, read_error, read_summary
from runner.storage.run_folder import (
    JOB_LIST,
    refusing_unwritable,
    require_readable_version,
    to_yaml,
    write_atomically,
)

FORMAT_VERSION = 1
PREFIX = "multirun."
TRACEBACK = "traceback.txt"


@dataclass(frozen=True)
class Settings:
    """The keys under `multirun.`. docs/multirun.md has their meanings."""

    workers: Literal["auto"] | Threads = "auto"
    hang_timeout: Literal["auto"] | Positive = "auto"
    pack: Literal["auto"] | Annotated[int, Range(1, MOST_JOBS)] = "auto"


def split_words(
    words: Sequence[str], notice: Callable[[str], None]
) -> tuple[dict[str, Any], list[str]]:
    """Returns the multirun's settings among the overrides, and the other overrides."""
    own = [word for word in words if word.lstrip("+").startswith(PREFIX)]
    given = {each.key_or_group.removeprefix(PREFIX): single_value(each) for each in parse(own)}
    return _checked(given, notice), [word for word in words if word not in own]


def _checked(given: dict[str, Any], notice: Callable[[str], None]) -> dict[str, Any]:
    hints, checker = get_type_hints(Settings, include_extras=True), Checker()
    for name in given.keys() - hints.keys():
        raise unknown("key", PREFIX + name, (PREFIX + key for key in hints))
    checked = {name: checker.check(PREFIX + name, v, hints[name]) for name, v in given.items()}
    checker.report(notice)
    return checked


@dataclass(frozen=True)
class Base:
    """A composed config that some of the jobs share."""

    tree: Tree
    recipe: str
    notes: list[str]
    user_keys: list[str]
    code: dict[str, str]  # the digests of the user's source files
    hydra: Tree | None  # the whole config with Hydra's node, if a job can depend on that
    # The name and the YAML of each kind of device's own recipe. The job's machine chooses.
    device_recipes: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One job."""

    number: int
    label: str  # the overrides in which it differs from the other jobs
    words: list[str]  # the overrides that would run it alone
    base: int
    values: dict[str, Any]  # by dotted key; they replace the base's
    folder: str  # relative to the multirun's


@dataclass(frozen=True)
class JobList:
    bases: list[Base]
    jobs: list[Entry]
    settings: Settings
    wandb_group: str
    config_dir: str | None
    is_experiment: bool = False  # if so, a job refuses to run code that has changed
    launcher: list[str] = field(default_factory=list)  # the overrides that set it up
    threads: int | None = None  # for threads=auto. It is kept, since torch rounds by it

    def tree_of(self, job: Entry) -> Tree:
        return with_values(self.bases[job.base].tree, job.values)

    def save(self, folder: Path) -> None:
        # Configs are stored as YAML text, since JSON would turn a key such as 1 into "1".
        bases = [
            vars(base) | {"tree": to_yaml(base.tree), "hydra": base.hydra and to_yaml(base.hydra)}
            for base in self.bases
        ]
        parts = {"bases": bases, "jobs": [*map(vars, self.jobs)], "settings": vars(self.settings)}
        text = json.dumps({"format_version": FORMAT_VERSION} | vars(self) | parts)
        with refusing_unwritable(folder):
            write_atomically(folder / JOB_LIST, text.encode() + b"\n")


def read_job_list(folder: Path, notice: Callable[[str], None]) -> JobList:
    path = folder / JOB_LIST
    try:
        plain = dict(json.loads(path.read_bytes()))
        require_readable_version(path, plain.pop("format_version"), FORMAT_VERSION)
        bases = [
            Base(
                **base | {key: base[key] and yaml.safe_load(base[key]) for key in ("tree", "hydra")}
            )
            for base in plain["bases"]
        ]
        jobs = [Entry(**job) for job in plain["jobs"]]
        for job in {(job.base, *job.values): job for job in jobs}.values():
            with_values(bases[job.base].tree, job.values)
        settings = Settings(**_checked(plain["settings"], notice))
        return replace(JobList(**plain), bases=bases, jobs=jobs, settings=settings)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (AttributeError, LookupError, TypeError, ValueError, yaml.YAMLError):
        raise DamageError(f"{path} is damaged. Resume each of the jobs' folders.") from None


def write_error(folder: Path, error: str) -> None:
    if (read_summary(folder) or {}).get("error") != error:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / ERROR, f"{error}\n".encode(errors="replace"))


@dataclass(frozen=True)
class Outcome:
    job: Entry
    status: str
    summary: dict[str, Any]
    error: str | None


def outcome_of(job: Entry, folder: Path, error: str | None = None) -> Outcome:
    """Reads the outcome from the job's folder, which outlasts a process that dies."""
    summary, error = read_summary(folder) or {}, error or read_error(folder)
    if summary:
        return Outcome(job, summary["status"], summary, error or summary["error"])
    if is_run(folder):
        return Outcome(job, "unfinished", {}, error or f"its process has died; see {folder}")
    return Outcome(job, "failed" if error else "not begun", {}, error)
