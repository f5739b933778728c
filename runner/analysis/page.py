"""The HTML page: a section for each sweep and each env, and a table of all runs."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from runner.analysis import plots
from runner.analysis.findings import MAX_CURVES, Findings, SweepReport
from runner.analysis.markup import Html, figure, joined, table, tag
from runner.analysis.runs import Group, Run, differing, text
from runner.analysis.statistics import Records, curve
from runner.analysis.sweeps import MIN_TRIALS_FOR_IMPORTANCE, Sweep, Trial
from runner.notices import counted
from runner.search.objective import describe, pareto_front

_AXES = {"step": "env steps", "seconds": "seconds of training"}
_RETURNS = {"episode_return": "Return in training", "eval_return": "Return in evaluation"}
_UNPLOTTED = (*_AXES, *_RETURNS, "episodes", "updates")


@dataclass(frozen=True)
class _Series:
    label: str
    finished: Sequence[Records]
    unfinished: Sequence[Records] = ()


def as_html(findings: Findings) -> str:
    folder = files("runner.analysis")
    style, script = ((folder / name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    )
    body = [
        tag("h1", findings.title),
        *(tag("p", note, kind="note") for note in findings.notes),
        *map(_sweep, findings.sweeps),
        *(_env(env, groups) for env, groups in findings.groups.items()),
        _runs(findings.runs) if findings.runs else "",
    ]
    return "<!doctype html>\n" + tag(
        "html",
        tag("head", head, tag("title", findings.title), tag("style", Html(style))),
        tag("body", tag("main", *body), tag("script", Html(script))),
        lang="en",
    )


def _tally(states: Iterable[str], noun: str) -> str:
    counts = Counter(states)
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.most_common())
    return f"{counted(counts.total(), noun)}{': ' * bool(parts)}{parts}."


def _grid(figures: Iterable[Html], kind: str = "") -> Html:
    return tag("div", *figures, kind=f"grid {kind}".strip())


def _curves(series: Sequence[_Series], more: Sequence[Html] = ()) -> Html:
    """Plots the returns by steps and by seconds, then `more`, then the other metrics folded."""

    def plot(metric: str, along: str, title: str) -> Html:
        drawn = [
            (found, colour, style)
            for one, colour in zip(series, plots.COLOURS, strict=False)
            for seeds, style in [(one.finished, "-"), *(([r], "--") for r in one.unfinished)]
            if (found := curve(seeds, metric, along))
        ]
        return figure(title, plots.lines(drawn, _AXES[along]))

    runs = [records for one in series for records in (*one.finished, *one.unfinished)]
    metrics = dict.fromkeys(name for records in runs for record in records for name in record)
    if not metrics:
        return joined([tag("p", "Nothing has been logged yet.", kind="aside"), _grid(more)])
    keys = [
        tag("li", tag("i", style=f"background:{colour}"), one.label)
        for one, colour in zip(series, plots.COLOURS, strict=False)
    ]
    returns = [
        plot(m, along, f"{title}, by {along.removesuffix('s')}s")
        for m, title in _RETURNS.items()
        if m in metrics
        for along in _AXES
    ]
    names = [name for name in metrics if name not in _UNPLOTTED and not name.startswith("seconds_")]
    others = _grid((plot(name, "step", name) for name in names), "small")
    folded = tag("details", tag("summary", f"Other metrics ({len(names)})"), others)
    return joined(
        [tag("ul", *keys, kind="legend"), _grid([*returns, *more]), folded if names else ""]
    )


def _front(points: Sequence[tuple[float | None, float | None]], coloured: int = 0) -> list[Html]:
    known = [(time, score) for time, score in points if time is not None and score is not None]
    if len(known) < 2:
        return []
    steps = pareto_front(known, lambda point: point)
    svg = plots.staircase(known, steps, _AXES["seconds"], coloured=coloured)
    return [figure("Score against time, with the Pareto front", svg)]


def _env(env: str, groups: Sequence[Group]) -> Html:
    runs = [run for group in groups for run in group.runs]
    series = [
        _Series(
            group.label,
            [run.records for run in group.runs if run.status == "finished"],
            [run.records for run in group.runs if run.status != "finished"],
        )
        for group in groups[:MAX_CURVES]
    ]
    lead = _tally((run.status for run in runs), "run")
    if len(runs) > len(groups):
        lead += " Seeds are aggregated by their interquartile mean, with a 95% bootstrap interval."
    if any(records for one in series for records in one.unfinished):
        lead += " A dashed line is one run that did not finish."
    if len(groups) > MAX_CURVES:
        lead += f" The curves are of the best {MAX_CURVES} of {len(groups):,} groups."
    rows = [
        [
            group.label,
            sum(run.score is not None for run in group.runs),
            group.score,
            *(group.interval or (None, None)),
            group.seconds,
        ]
        for group in groups
    ]
    return tag(
        "section",
        tag("h2", env),
        tag("p", lead, kind="aside"),
        _curves(series, _front([(group.seconds, group.score) for group in groups], MAX_CURVES)),
        table(["group", "scored runs", "score", "95% from", "95% to", "seconds"], rows),
    )


def _runs(runs: Sequence[Run]) -> Html:
    keys = differing(runs)
    ranked = sorted(runs, key=lambda r: (r.settings["env"], r.score is None, -(r.score or 0)))
    rows = [
        [r.name, r.status, r.score, r.steps, r.seconds, *map(r.settings.get, keys), r.note]
        for r in ranked
    ]
    return tag(
        "section",
        tag("h2", "Runs"),
        tag("p", "The table shows the keys that differ. Click a heading to sort.", kind="aside"),
        table(["run", "status", "score", "steps", "seconds", *keys, "note"], rows),
    )


def _sweep(report: SweepReport) -> Html:
    sweep = report.sweep
    goal = describe(sweep.objective, sweep.target)
    trials = _tally((trial.state for trial in sweep.trials), "trial")
    if sweep.objective == "time":
        reached = sum(sweep.time_to_target(trial) is not None for trial in sweep.trials)
        trials += f" {reached:,} reached the target."
    parts = [
        tag("h2", f"Sweep {sweep.name}"),
        tag("p", f"{report.name}, {sweep.status}. It seeks {goal}. {trials}", kind="aside"),
        _finalists(sweep),
    ]
    if ranked := sweep.ranked():
        timed = [(trial.seconds, trial.score) for trial in ranked]
        parts += [
            tag("h3", "The search"),
            _grid([_progress(sweep), *_front(timed), _shares(report)]),
        ]
        parts += [tag("h3", "Parameters"), _parameters(report)]
    if report.records:
        series = [_Series(f"trial {n}", [records]) for n, records in report.records.items()]
        parts += [tag("h3", "The best trials"), _curves(series)]
    if sweep.trials:
        parts += [tag("h3", "Trials"), _trials(sweep)]
    return tag("section", *parts)


def _finalists(sweep: Sweep) -> Html:
    trials = {trial.number: trial for trial in sweep.trials}
    parts = []
    if sweep.best in trials:
        words = (f"{key}={text(value)}" for key, value in trials[sweep.best].params.items())
        settings = tag("p", *(joined([tag("code", word), " "]) for word in words))
        parts += [tag("h3", f"The winner is trial {sweep.best}"), settings]
    if sweep.finalists:
        rows = [
            [
                finalist.number,
                trials[finalist.number].score if finalist.number in trials else None,
                finalist.mean,
                *(finalist.interval or (None, None)),
                ", ".join(map(text, finalist.scores)),
                ", ".join(map(text, finalist.seconds)),
            ]
            for finalist in sweep.finalists
        ]
        columns = ["finalist", "score in the search", "on fresh seeds", "95% from", "95% to"]
        parts.append(table([*columns, "scores", "seconds"], rows))
    return joined(parts)


def _results(sweep: Sweep) -> tuple[str, list[tuple[Trial, float]]]:
    """Returns each trial's time to the target, or its score if no trial reached the target."""
    ranked = sweep.ranked()
    if timed := [(t, time) for t in ranked if (time := sweep.time_to_target(t)) is not None]:
        return "Seconds to the target", timed
    return "Score", [(trial, trial.score) for trial in ranked if trial.score is not None]


def _progress(sweep: Sweep) -> Html:
    measure, results = _results(sweep)
    points = [(trial.number, result) for trial, result in results]
    records = pareto_front(results, lambda result: (result[0].number, sweep.merit(result[0]) or 0))
    steps = [(trial.number, result) for trial, result in records]
    svg = plots.staircase(points, steps, "trial", counted=True)
    return figure(f"{measure} by trial, with the best so far", svg)


def _shares(report: SweepReport) -> Html:
    bars = [
        joined([tag("span", key), tag("i", style=f"width:{share:.1%}"), tag("b", f"{share:.0%}")])
        for key, share in report.importance.items()
    ]
    lack = f"This needs {MIN_TRIALS_FOR_IMPORTANCE} finished trials, with results that differ."
    content = tag("div", *bars, kind="bars") if bars else tag("p", lack, kind="aside")
    return tag("figure", tag("figcaption", "Importance of the parameters"), content)


def _parameters(report: SweepReport) -> Html:
    sweep, figures = report.sweep, []
    measure, results = _results(sweep)
    for key in sorted(sweep.space, key=lambda key: -report.importance.get(key, 0)):
        axis = sweep.space[key]
        points = [
            (trial.params[key], result)
            for trial, result in results
            if key in trial.params and axis.position(trial.params[key]) is not None
        ]
        if points:
            figures.append(figure(key, plots.parameter(axis, points, -(-len(points) // 10))))
    lead = f"{measure} against each parameter. The best tenth of the trials are blue."
    return joined([tag("p", lead, kind="aside"), _grid(figures, "small")])


def _trials(sweep: Sweep) -> Html:
    ranked, on_front = sweep.ranked(), {trial.number for trial in sweep.front()}
    rest = [trial for trial in sweep.trials if sweep.merit(trial) is None]
    rows = [
        [
            *(t.number, t.state, sweep.time_to_target(t), t.score, t.seconds),
            "yes" if t.number in on_front else None,
            *map(t.params.get, sweep.space),
            t.reason,
        ]
        for t in [*ranked, *rest]
    ]
    columns = ["trial", "state", "seconds to the target", "score", "seconds", "on the front"]
    return table([*columns, *sweep.space, "reason"], rows)
