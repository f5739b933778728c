"""Reads the runs, experiments and sweeps below the user's paths, and compares the arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.analysis.comparison import MAX_CURVES, Comparison, compare, repeats_a_seed
from runner.analysis.curves import Records
from runner.analysis.run_sets import RunSet, absolute, find_folders, note_refusals, read_sets
from runner.analysis.runs import Run
from runner.analysis.scores import require_metric, scored
from runner.analysis.settings import ReportSettings, check_report_settings, require_labels
from runner.analysis.sweeps import Sweep, importance, read_sweep
from runner.errors import InputError
from runner.notices import Notices
from runner.storage.reading import SWEEP_SUMMARY, read_records
from runner.training.metrics import EVALUATION, Metric

_OF_THE_METRIC = ("better", "threshold", "normalise")


@dataclass(frozen=True)
class SweepReport:
    name: str  # of its folder
    sweep: Sweep
    importance: dict[str, float]
    records: dict[int, Records]  # of the best trials, by number


@dataclass(frozen=True)
class Findings:
    title: str
    runs: list[Run]
    comparisons: list[Comparison]
    sweeps: list[SweepReport]
    notes: list[str]


def gather(
    paths: Sequence[Path], notices: Notices, options: Mapping[str, Any] | None = None
) -> Findings:
    """Skips an unreadable folder with a note, unless no folder can be read.

    `options` are report settings, which take precedence over an experiment's own.
    """
    folders, options = find_folders(paths, sweeps=True), options or {}
    places = {folder: place for place, folder in enumerate(folders.values())}
    sweeps, refusals = [], list[InputError]()
    for name in [name for name, folder in folders.items() if (folder / SWEEP_SUMMARY).is_file()]:
        try:
            sweeps.append(_sweep(folders.pop(name), name, notices))
        except InputError as error:
            refusals.append(error)
    sets = read_sets(folders, notices, refusals)
    if not (sets or sweeps):
        raise refusals[0]
    note_refusals(refusals, notices)
    if options and not sets:
        raise InputError(f"--{next(iter(options))} applies to runs, and there are only sweeps.")
    arms, envs = [arm for s in sets for arm in s.arms], [env for s in sets for env in s.envs]
    require_labels(options, arms, envs)
    if "metric" in options:
        require_metric([run for each in sets for run in each.runs], options["metric"])
    comparisons = [_compared(each, options, notices) for each in sets]
    runs = [run for comparison in comparisons for run in comparison.runs()]
    runs.sort(key=lambda run: places.get(run.folder or Path(), -1))
    title = ", ".join(absolute(path).name for path in paths[:3]) + ", ..." * (len(paths) > 3)
    return Findings(title, runs, comparisons, sweeps, notices.notes)


def _compared(runs: RunSet, options: Mapping[str, Any], notices: Notices) -> Comparison:
    settings = _settings(runs, options, notices)
    if "metric" not in options:
        require_metric(runs.runs, settings.metric)
    comparison = compare(*scored(runs, settings, notices))
    for env, results in comparison.envs.items():
        for arm, result in results.arms.items():
            if repeats_a_seed(result.runs):
                notices(f"a seed comes twice in '{arm}' on {env}: its interval is too narrow")
        if results.threshold is not None and results.scale and not results.curve:
            notices(f"{settings.metric} is not logged during training, so its threshold is unused")
    return comparison


def _settings(
    runs: RunSet, options: Mapping[str, Any], notice: Callable[[str], None]
) -> ReportSettings:
    kept = dict(runs.report)
    scores = {run.settings.get("score", "return") for run in runs.runs if run.settings}
    if not kept.get("metric") and len(scores) == 1 and scores != {"return"}:
        metric = Metric.named(str(scores.pop()), EVALUATION)
        kept = {"better": "higher" if metric.sign > 0 else "lower"} | kept | {"metric": metric.key}
    own = check_report_settings(kept, runs.arms, list(runs.envs))
    if options.get("metric", own.metric) != own.metric:
        kept = {key: value for key, value in kept.items() if key not in _OF_THE_METRIC}
        if dropped := [key for key in runs.report if key not in kept and key not in options]:
            notice(f"not used, since they were set for {own.metric}: {', '.join(dropped)}")
    merged = kept | dict(options)
    for key in ("threshold", "normalise"):  # an option for one env leaves the others as they are
        if isinstance(old := kept.get(key), float | int):
            old = dict.fromkeys(runs.envs, old)
        if old and isinstance(options.get(key), dict):
            merged[key] = old | options[key]
    return check_report_settings(merged)


def _sweep(folder: Path, name: str, notices: Notices) -> SweepReport:
    sweep = read_sweep(folder)
    leading = sorted(sweep.ranked(), key=lambda trial: trial.number != sweep.best)[:MAX_CURVES]
    records = {t.number: read_records(folder / t.folder, notices) for t in leading if t.folder}
    return SweepReport(name, sweep, importance(sweep), {n: r for n, r in records.items() if r})
