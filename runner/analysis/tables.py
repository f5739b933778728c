"""A comparison in words and tables, which the console, the page and LaTeX all show."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from runner.analysis.comparison import MAX_CURVES, Comparison, Overall, counted_runs
from runner.analysis.runs import Run, text
from runner.analysis.significance import PERMUTATIONS
from runner.analysis.statistics import Estimate
from runner.notices import counted
from runner.text_table import text_table

_VERDICTS = {
    "better": "better",
    "worse": "worse",
    "mixed": "mixed",
    "depends_on_env": "depends on the env",
    "noise": "within the noise",
    "too_few_runs": "too few runs",
    "untested": "not tested",
}
_SENTENCES = {
    "better": "{arm} is better than {baseline}{where}",
    "worse": "{arm} is worse than {baseline}{where}",
    "mixed": "{arm} differs from {baseline}{where}, but the measures disagree on which is better",
    "depends_on_env": "{arm} is better than {baseline} on some envs, and worse on others",
    "noise": "The difference between {arm} and {baseline}{where} is within the noise",
    "too_few_runs": "There are too few runs to tell {arm} from {baseline}{where}",
    "untested": "{arm} is not tested against {baseline}, because a seed comes twice",
}
_MOST_ROWS, _MOST_COLUMNS = 24, 4  # of a table in the console


@dataclass(frozen=True)
class Cell:
    text: str = ""
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


@dataclass(frozen=True)
class Table:
    """Has a column for each arm."""

    name: str
    title: str
    caption: str
    blocks: list[list[tuple[str, list[Cell]]]]  # of rows, each with its heading

    @property
    def rows(self) -> list[tuple[str, list[Cell]]]:
        return [row for block in self.blocks for row in block]


def tally(states: Iterable[str], noun: str) -> str:
    counts = Counter(states)
    return f"{counted(counts.total(), noun)}{': ' * bool(counts)}{_listed(counts)}."


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.most_common())


def title(comparison: Comparison) -> str:
    envs = list(comparison.envs)
    return comparison.name or (", ".join(envs) if len(envs) <= 4 else counted(len(envs), "env"))


def verdicts(comparison: Comparison) -> list[str]:
    """Returns a sentence on each arm but the baseline."""
    baseline, sentences = comparison.arms[0], []
    envs = [name for name, env in comparison.envs.items() if env.scale]
    where = f" on {envs[0]}" if len(envs) == 1 else f" across {len(envs)} envs"
    for arm in comparison.arms[1:]:
        own = comparison.overall.get(arm)
        if not (own and own.improvement):
            sentences.append(f"{arm} cannot be compared with {baseline}, since scores are missing.")
            continue
        claim = _SENTENCES[own.verdict].format(arm=arm, baseline=baseline, where=where)
        p = "" if own.p_value is None else f"; p {'= ' * (own.p_value >= 0.001)}{_p(own.p_value)}"
        sentences.append(
            f"{claim} (probability of improvement {_probability(own.improvement)}{p})."
        )
    return sentences


def caveats(comparison: Comparison) -> list[str]:
    """Says which runs have no score, and how they count."""
    runs, found = comparison.runs(), []
    if failed := sum(run.failed for run in runs):
        found.append(
            f"{failed:,} of {counted(len(runs), 'run')} failed or diverged. Such a run gets the "
            "worst score of its env, and loses to every run that finished."
        )
    if pending := Counter(run.outcome for run in runs if run.score is None and not run.failed):
        found.append(
            f"The results are provisional: they lack {pending.total():,} of "
            f"{counted(len(runs), 'run')} ({_listed(pending)})."
        )
    empty = [name for name, env in comparison.envs.items() if not env.scale]
    if empty and comparison.overall:
        found.append(f"No run on {', '.join(empty)} has a score, so the aggregates cover the rest.")
    return found


def left_out_of_plots(comparison: Comparison) -> str:
    if len(comparison.arms) <= MAX_CURVES:
        return ""
    others = len(comparison.arms) - 1
    return (
        f"The plots show the baseline and the best {MAX_CURVES - 1} of the {others:,} other arms."
    )


def tables(comparison: Comparison) -> list[Table]:
    return [_scores(comparison), *filter(None, [_thresholds(comparison)])]


def _scores(comparison: Comparison) -> Table:
    arms, envs = comparison.arms, comparison.envs

    def row(heading: str, cell: Callable[[Overall], Cell]) -> tuple[str, list[Cell]]:
        return heading, [cell(o) if (o := comparison.overall.get(a)) else Cell() for a in arms]

    by_env = [(name, _cells([env.arms[a].iqm for a in arms])) for name, env in envs.items()]
    overall = [comparison.overall.get(arm) for arm in arms]
    across = []
    if comparison.normalised:
        across += [
            row("Normalised IQM", lambda own: _cell(own.iqm, 3)),
            row("Normalised mean", lambda own: _cell(own.mean, 3)),
        ]
    if any(own and own.improvement for own in overall):
        iqms = [own.iqm if own else None for own in overall]
        decimals = 3 if comparison.normalised else max(0, _decimals(iqms))
        across += [
            row("Difference in IQM", lambda own: _cell(own.difference, decimals)),
            row("P(improvement)", lambda own: _probability(own.improvement)),
            row("p-value", lambda own: Cell("" if own.p_value is None else _p(own.p_value))),
            row("Verdict", lambda own: Cell(_VERDICTS[own.verdict] if own.improvement else "")),
        ]
        across[-1][1][0] = Cell("baseline")
    counts = [Counter(run.outcome for run in comparison.runs(arm)) for arm in arms]
    outcomes = dict.fromkeys(["finished", "failed", *(name for own in counts for name in own)])
    runs = [(f"Runs {name}", [Cell(f"{own[name]:,}") for own in counts]) for name in outcomes]
    blocks = [block for block in (by_env, across, runs) if block]
    return Table("scores", "Scores", " ".join(_method(comparison)), blocks)


def _method(comparison: Comparison) -> list[str]:
    sizes = {
        len(counted_runs(own.runs)) for env in comparison.envs.values() for own in env.arms.values()
    }
    runs = counted(max(sizes), "run") if len(sizes) == 1 else f"{min(sizes)} to {max(sizes)} runs"
    sentences = [
        f"The score is {comparison.score}; {comparison.settings.better} is better.",
        f"An env's row gives the interquartile mean (IQM) of {runs} for each arm.",
    ]
    if max(sizes) > 1:
        stratified = ", stratified by env" * (len(comparison.envs) > 1)
        sentences.append(f"Brackets hold 95% percentile bootstrap intervals{stratified}.")
        if min(sizes) < 10:
            sentences.append("With fewer than 10 runs, such intervals tend to be too narrow.")
    if comparison.normalised:
        scales = {name: env.scale for name, env in comparison.envs.items() if env.scale}
        ends = "; ".join(f"{n}: {text(s.zero)} and {text(s.one)}" for n, s in scales.items())
        sentences.append(f"Normalisation maps two scores to 0 and 1 ({ends}).")
    if tested := sum(own.p_value is not None for own in comparison.overall.values()):
        holm = f", with Holm's correction for {tested} comparisons" * (tested > 1)
        sentences.append(
            f"P(improvement) is the chance that a run beats one of {comparison.arms[0]} on the "
            "same env. The verdict is from a two-sided permutation test at the 5% level "
            f"({PERMUTATIONS:,} shuffles within envs{holm})."
        )
    return sentences


def _thresholds(comparison: Comparison) -> Table | None:
    blocks, metrics = [], set()
    for name, env in comparison.envs.items():
        reach = [env.arms[arm].reach for arm in comparison.arms]
        if any(reach):
            metrics.add(env.curve or "")
            counts = [Cell(f"{own.reached} of {own.of}" if own else "") for own in reach]
            blocks.append(
                [
                    (f"{name}: reached {text(env.threshold)}", counts),
                    (f"{name}: steps", _cells([own.steps if own else None for own in reach], 1e4)),
                    (f"{name}: seconds", _cells([own.seconds if own else None for own in reach])),
                ]
            )
    caption = (
        f"Env steps and seconds of training until {' or '.join(sorted(metrics))} first reaches the "
        "threshold: the median over the runs, with its 95% bootstrap interval. A run that does not "
        "get there counts as never, so the median needs more than half of the runs."
    )
    return Table("thresholds", "Time to the threshold", caption, blocks) if blocks else None


def settings_rows(comparison: Comparison) -> list[tuple[str, list[Cell]]]:
    """Returns a row for each setting in which the arms differ."""
    return [
        (
            each.key + f" (on {', '.join(each.envs)})" * (len(each.envs) < len(comparison.envs)),
            [Cell(each.values.get(arm, "")) for arm in comparison.arms],
        )
        for each in comparison.differences
    ]


def outcomes(runs: Sequence[Run]) -> str:
    return _listed(Counter(run.outcome for run in runs))


def as_text(comparison: Comparison) -> str:
    """The comparison for the console. The verdicts come last, so that they stay on screen."""
    if len(comparison.arms) > _MOST_COLUMNS:
        parts, said = [_ranking(comparison)], caveats(comparison)
    else:
        headings = [f"{comparison.settings.metric} (IQM)", "threshold (median)"]
        parts = [
            _columns(h, t.rows, comparison)
            for h, t in zip(headings, tables(comparison), strict=False)
        ]
        if rows := settings_rows(comparison):
            listed = _columns("settings that differ", rows[:_MOST_ROWS], comparison)
            parts.insert(0, listed + _rest(len(rows)))
        said = [*verdicts(comparison), *caveats(comparison)]
    return "\n\n".join(filter(None, [*parts, "\n".join(said)]))


def _columns(heading: str, rows: Sequence[tuple[str, list[Cell]]], comparison: Comparison) -> str:
    lines = [
        {heading: name}
        | {f"{arm} ": _cut(str(cell)) for arm, cell in zip(comparison.arms, cells, strict=True)}
        for name, cells in rows
    ]
    return text_table(lines, left=lines[0])


def _ranking(comparison: Comparison) -> str:
    arms = comparison.ranked()[:_MOST_ROWS]
    results = [comparison.overall.get(arm) for arm in arms]
    heading = f"{'normalised' if comparison.normalised else comparison.settings.metric} IQM"
    iqms = _cells([own.iqm if own else None for own in results])
    lines = [
        {
            "arm": arm,
            heading: iqm,
            "P(improvement)": _probability(own.improvement if own else None),
            "verdict": _VERDICTS[own.verdict] if own and own.improvement else "",
            "runs": outcomes(comparison.runs(arm)),
        }
        for arm, own, iqm in zip(arms, results, iqms, strict=True)
    ]
    lines[0]["verdict"] = "baseline"
    return text_table(lines, left=lines[0]) + _rest(len(comparison.arms))


def _cut(value: str) -> str:
    return value if len(value) <= 40 else f"{value[:37]}..."


def _rest(rows: int) -> str:
    if rows <= _MOST_ROWS:
        return ""
    return f"\n... and {rows - _MOST_ROWS:,} more, which the HTML report lists"


def _p(value: float) -> str:
    # Rounded up, so that a p-value just above 0.05 does not read as 0.050.
    return "< 0.001" if value < 0.001 else f"{math.ceil(round(value * 1000, 6)) / 1000:.3f}"


def _probability(estimate: Estimate | None) -> Cell:
    return _cell(estimate, 2)


def _cells(estimates: Sequence[Estimate | None], shortened_from: float = 1e5) -> list[Cell]:
    """Gives a row one unit and one number of decimals."""
    most = max((abs(e.value) for e in estimates if e and math.isfinite(e.value)), default=0)
    power = 0 if most < shortened_from else 6 if most >= 1e6 else 3
    decimals = max(0, _decimals(estimates) + power)
    return [_cell(each, decimals, 10**power, {3: "k", 6: "M"}.get(power, "")) for each in estimates]


def _decimals(estimates: Sequence[Estimate | None]) -> int:
    """Gives a row three digits, or up to five if its intervals need them."""
    known = [each for each in estimates if each and math.isfinite(each.value)]
    if not (largest := max((abs(each.value) for each in known), default=0)):
        return 2
    least = 2 - math.floor(math.log10(largest))
    widths = [each.interval[1] - each.interval[0] for each in known if each.interval]
    widest = max((width for width in widths if 1e-9 * largest < width < math.inf), default=largest)
    return max(least, min(least + 2, 1 - math.floor(math.log10(widest))))


def _cell(estimate: Estimate | None, decimals: int, unit: float = 1, suffix: str = "") -> Cell:
    def shown(value: float) -> str:
        if math.isinf(value):
            return "never"
        if decimals > 7 or abs(value) >= 1e12:
            return f"{value:.3g}"
        return f"{round(value / unit, decimals) + 0.0:.{decimals}f}{suffix}"  # -0.0 + 0.0 is 0.0

    if estimate is None:
        return Cell()
    if estimate.interval is None or math.isinf(estimate.value):
        return Cell(shown(estimate.value))
    return Cell(shown(estimate.value), f"[{', '.join(map(shown, estimate.interval))}]")
