"""The HTML page: a section for each sweep, comparison and env, and a table of all runs."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files

import matplotlib.style

from runner.analysis import plots, tables
from runner.analysis.comparison import Comparison
from runner.analysis.comparison_section import comparison_section
from runner.analysis.curves import Records, curve
from runner.analysis.findings import Findings, SweepReport
from runner.analysis.markup import Html, figure, joined, table, tag
from runner.analysis.runs import differing, text
from runner.analysis.sweeps import MIN_TRIALS_FOR_IMPORTANCE, Sweep, Trial
from runner.search.objective import describe, pareto_front

_RETURNS = {"episode_return": "Return in training", "eval_return": "Return in evaluation"}
_UNPLOTTED = (*plots.X_LABELS, *_RETURNS, "episodes", "updates")
_OF_EPISODES = ("episode_", "eval_")


@dataclass(frozen=True)
class _Series:
    label: str
    finished: Sequence[Records]
    unfinished: Sequence[Records] = ()


def as_html(findings: Findings) -> str:
    with matplotlib.style.context("default"):  # the user's matplotlibrc may need LaTeX
        return _page(findings)


def _page(findings: Findings) -> str:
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
        *map(_comparison, findings.comparisons),
        _runs(findings) if findings.runs else "",
    ]
    return "<!doctype html>\n" + tag(
        "html",
        tag("head", head, tag("title", findings.title), tag("style", Html(style))),
        tag("body", tag("main", *body), tag("script", Html(script))),
        lang="en",
    )


def _grid(figures: Iterable[Html], kind: str = "") -> Html:
    return tag("div", *figures, kind=f"grid {kind}".strip())


def _curves(series: Sequence[_Series], more: Sequence[Html] = ()) -> Html:
    """Plots the returns, the episodes' metrics and `more`. The rest are folded."""

    def plot(metric: str, along: str, title: str) -> Html:
        drawn = [
            (found, colour, style)
            for one, colour in zip(series, plots.COLOURS, strict=False)
            for seeds, style in [(one.finished, "-"), *(([r], "--") for r in one.unfinished)]
            if (found := curve(seeds, metric, along))
        ]
        return figure(title, plots.lines(drawn, plots.X_LABELS[along]))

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
        for along in plots.X_LABELS
    ]
    names = [name for name in metrics if name not in _UNPLOTTED and not name.startswith("seconds_")]
    returns += [plot(name, "step", name) for name in names if name.startswith(_OF_EPISODES)]
    names = [name for name in names if not name.startswith(_OF_EPISODES)]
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
    colours = [c for c, p in zip(plots.COLOURS, points[:coloured], strict=False) if None not in p]
    svg = plots.staircase(known, steps, plots.X_LABELS["seconds"], colours=colours)
    return [figure("Score against time, with the Pareto front", svg)]


def _comparison(comparison: Comparison) -> Html:
    parts = [_env(comparison, env) for env in comparison.envs]
    if len(comparison.runs()) > 1:
        parts.insert(0, comparison_section(comparison))
    return joined(parts)


def _env(comparison: Comparison, env: str) -> Html:
    results, drawn = comparison.envs[env].arms, comparison.drawn()
    series = [
        _Series(
            arm,
            [run.records for run in results[arm].runs if run.status == "finished"],
            [run.records for run in results[arm].runs if run.status != "finished"],
        )
        for arm in drawn
    ]
    runs = [run for result in results.values() for run in result.runs]
    lead = tables.tally((run.outcome for run in runs), "run")
    if len(runs) > len(results):
        lead += " A curve is the interquartile mean of the finished runs, with its 95% interval."
    if any(records for one in series for records in one.unfinished):
        lead += " A dashed line is one run that did not finish."
    rows, points = [], {}
    for arm, result in results.items():
        seconds = result.seconds
        score = result.iqm.value if result.iqm else None
        interval = (result.iqm and result.iqm.interval) or (None, None)
        chance = result.improvement and result.improvement.value
        rows.append([arm, tables.outcomes(result.runs), score, *interval, chance, seconds])
        points[arm] = seconds, score
    ordered = [points[arm] for arm in sorted(points, key=lambda arm: arm not in drawn)]
    front = _front(ordered, len(drawn)) if comparison.sign > 0 else []
    columns = ["arm", "runs", "score", "95% from", "95% to", "P(improvement)", "seconds"]
    return tag(
        "section",
        tag("h2", env),
        tag("p", f"{lead} {tables.left_out_of_plots(comparison)}".strip(), kind="aside"),
        _curves(series, front),
        table(columns, rows),
    )


def _runs(findings: Findings) -> Html:
    runs, sign = findings.runs, max(comparison.sign for comparison in findings.comparisons)
    keys = differing(runs)
    ranked = sorted(
        runs, key=lambda r: (r.settings["env"], r.score is None, -sign * (r.score or 0))
    )
    rows = [
        [r.name, r.outcome, r.score, r.steps, r.seconds, *map(r.settings.get, keys), r.note]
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
    trials = tables.tally((trial.state for trial in sweep.trials), "trial")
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
            _grid([_progress(sweep), *_front(timed), _importance(report)]),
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


def _importance(report: SweepReport) -> Html:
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
