"""Compares the arms of a set of runs: on each env, and across the envs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from runner.analysis import statistics
from runner.analysis.differences import Difference, differences
from runner.analysis.run_sets import RunSet
from runner.analysis.runs import Arms, Run
from runner.analysis.scores import RETURNS, curve_metric, describe_score
from runner.analysis.settings import ReportSettings
from runner.analysis.significance import LEVEL, Sample, Test, against_baseline
from runner.analysis.statistics import Array, Estimate, bootstrap_weights, estimate, shared_draws
from runner.storage.reading import is_number

MAX_CURVES = 8  # per plot; more colours could not be told apart

Verdict = Literal["better", "worse", "mixed", "depends_on_env", "noise", "too_few_runs", "untested"]


@dataclass(frozen=True)
class Scale:
    zero: float
    one: float
    worst: float  # what a failed run scores
    sign: int  # 1 if higher is better

    def normalised(self, scores: Array) -> Array:
        return 1 + (scores - self.one) / ((self.one - self.zero) or self.sign)


@dataclass(frozen=True)
class Reach:
    """The median time to the threshold. A run that never reaches it counts as infinitely slow."""

    reached: int
    of: int
    steps: Estimate
    seconds: Estimate


@dataclass(frozen=True)
class Result:
    """One arm on one env."""

    runs: list[Run]
    sample: Sample | None
    iqm: Estimate | None = None
    improvement: Estimate | None = None  # the probability of beating the baseline
    reach: Reach | None = None

    @property
    def seconds(self) -> float | None:
        """The interquartile mean of the training time of the runs that have a score."""
        times = [r.seconds for r in self.runs if r.score is not None and r.seconds is not None]
        return statistics.iqm_of(times).value if times else None


@dataclass(frozen=True)
class EnvResults:
    scale: Scale | None  # None if no run has a score
    threshold: float | None
    curve: str | None  # the metric of the learning curves and of the threshold
    arms: dict[str, Result]


@dataclass(frozen=True)
class Overall:
    """One arm across the envs."""

    scores: list[Array]  # by env; normalised, if the comparison is
    iqm: Estimate
    mean: Estimate
    difference: Estimate | None = None  # of the interquartile means, from the baseline's
    improvement: Estimate | None = None
    p_value: float | None = None
    verdict: Verdict = "untested"


@dataclass(frozen=True)
class Comparison:
    name: str
    settings: ReportSettings
    score: str  # in words
    arms: list[str]  # the baseline is first
    envs: dict[str, EnvResults]
    normalised: bool
    overall: dict[str, Overall]  # without the arms that still lack an env
    differences: list[Difference]

    @property
    def sign(self) -> int:
        return 1 if self.settings.better == "higher" else -1

    def runs(self, arm: str | None = None) -> list[Run]:
        arms = self.arms if arm is None else [arm]
        return [run for env in self.envs.values() for one in arms for run in env.arms[one].runs]

    def ranked(self) -> list[str]:
        """Returns the baseline, and then the other arms from the best to the worst."""
        sign = 1 if self.normalised else self.sign
        merit = {arm: sign * overall.iqm.value for arm, overall in self.overall.items()}
        return [self.arms[0], *sorted(self.arms[1:], key=lambda arm: -merit.get(arm, -math.inf))]

    def drawn(self) -> list[str]:
        """Returns the arms that the plots show, in their own order."""
        return sorted(self.ranked()[:MAX_CURVES], key=self.arms.index)


def counted_runs(runs: Sequence[Run]) -> list[Run]:
    """Returns the runs whose result is known. Any other may yet finish."""
    return [run for run in runs if run.failed or run.score is not None]


def repeats_a_seed(runs: Sequence[Run]) -> bool:
    seeds = Counter(repr(run.settings.get("seed")) for run in runs if run.score is not None)
    return seeds.total() > len(seeds)


def compare(runs: RunSet, settings: ReportSettings) -> Comparison:
    arms = sorted(runs.arms, key=lambda arm: arm != settings.baseline)
    envs = {env: _env(env, {a: own[a] for a in arms}, settings) for env, own in runs.envs.items()}
    scored = {name: env for name, env in envs.items() if env.scale}
    normalised = len(scored) > 1 or any(name in settings.normalise for name in scored)
    return Comparison(
        runs.name,
        settings,
        describe_score(runs.runs, settings.metric),
        arms,
        envs,
        normalised,
        _overall(list(scored.values()), arms, normalised) if scored else {},
        differences(runs),
    )


def _env(name: str, arms: Arms, settings: ReportSettings) -> EnvResults:
    runs = [run for own in arms.values() for run in own]
    sign = 1 if settings.better == "higher" else -1
    curve = curve_metric(runs, settings.metric)
    scale = _scale(runs, curve, settings.normalise.get(name), sign)
    threshold = _threshold(name, runs, settings)
    samples = {arm: _sample(own, scale) if scale else None for arm, own in arms.items()}
    baseline, results = next(iter(samples.values())), {}
    for arm, sample in samples.items():
        iqm = improvement = reach = None
        if sample:
            iqm = statistics.iqm_of(sign * sample.scores)
        if sample and baseline and sample is not baseline:
            improvement = estimate(_improvement([sample], [baseline]))
        if curve and threshold is not None and (known := counted_runs(arms[arm])):
            reach = _reach(known, curve, threshold, sign)
        results[arm] = Result(arms[arm], sample, iqm, improvement, reach)
    return EnvResults(scale, threshold, curve, results)


def _scale(
    runs: Sequence[Run], curve: str | None, given: tuple[float, float] | None, sign: int
) -> Scale | None:
    scores = [run.score for run in runs if run.score is not None]
    if not scores:
        return None
    # The first values stand for an untrained policy. Without them, the scale of an env that every
    # run solves would stretch a trivial difference from 0 to 1, and a failure would cost nothing.
    firsts = [next((r[curve] for r in run.records if curve in r), None) for run in runs if curve]
    known = [*scores, *(first for first in firsts if first is not None), *(given or ())[:1]]
    worst, best = min(known, key=lambda x: sign * x), max(scores, key=lambda x: sign * x)
    zero, one = given or (worst, best)
    return Scale(zero, one, worst, sign)


def _threshold(env: str, runs: Sequence[Run], settings: ReportSettings) -> float | None:
    if not isinstance(settings.threshold, dict):
        return settings.threshold
    if env in settings.threshold or settings.metric not in RETURNS or settings.better == "lower":
        return settings.threshold.get(env)
    solved = (run.config.get("env.solved_at") for run in runs)
    return next(filter(is_number, solved), None)


def _sample(runs: Sequence[Run], scale: Scale) -> Sample | None:
    order = [-math.inf if r.score is None else scale.sign * r.score for r in counted_runs(runs)]
    if not order:
        return None
    ordered = np.sort(np.array(order, float))  # so that the folders' order changes no interval
    return Sample(np.maximum(ordered, scale.sign * scale.worst), ordered)


def _reach(runs: Sequence[Run], metric: str, threshold: float, sign: int) -> Reach:
    firsts = [
        next((r for r in run.records if metric in r and sign * (r[metric] - threshold) >= 0), None)
        for run in runs
    ]
    weights = bootstrap_weights([len(runs)])
    steps, seconds = (
        estimate(statistics.median(np.sort([r[key] if r else math.inf for r in firsts]), weights))
        for key in ("step", "seconds")
    )
    return Reach(sum(map(bool, firsts)), len(runs), steps, seconds)


def _improvement(arm: Sequence[Sample], baseline: Sequence[Sample]) -> Array:
    """Returns the draws of the probability of improvement, averaged over the envs."""
    draws = [
        statistics.probability_of_improvement(
            x.order,
            y.order,
            bootstrap_weights([len(x.order)], stream=2 * env),
            bootstrap_weights([len(y.order)], stream=2 * env + 1),
        )
        for env, (x, y) in enumerate(zip(arm, baseline, strict=True))
    ]
    return np.asarray(np.mean(shared_draws(*draws), axis=0))


def _overall(envs: Sequence[EnvResults], arms: list[str], normalised: bool) -> dict[str, Overall]:
    scales = [env.scale for env in envs if env.scale]
    samples = {arm: [s for env in envs if (s := env.arms[arm].sample)] for arm in arms}
    samples = {arm: own for arm, own in samples.items() if len(own) == len(envs)}
    baseline = samples.get(arms[0])
    # Copies of one run are not independent evidence.
    valid = [a for a in samples if not any(repeats_a_seed(env.arms[a].runs) for env in envs)]
    tests: dict[str, Test] = {}
    if baseline and arms[0] in valid:
        found = against_baseline(baseline, [samples[arm] for arm in valid[1:]])
        tests = dict(zip(valid[1:], found, strict=True))
    results: dict[str, Overall] = {}
    iqms: dict[str, Array] = {}
    for arm, own in samples.items():
        scores = [_scores(s, scale, normalised) for s, scale in zip(own, scales, strict=True)]
        weights = bootstrap_weights([len(each) for each in scores], stream=int(arm != arms[0]))
        pooled = np.concatenate(scores)
        iqms[arm] = statistics.interquartile_mean(pooled, weights)
        iqm = estimate(iqms[arm]) if normalised else statistics.iqm_of(pooled)
        mean = estimate(statistics.mean(pooled, weights))
        if not baseline or own is baseline:
            results[arm] = Overall(scores, iqm, mean)
            continue
        difference = estimate(np.subtract(*shared_draws(iqms[arm], iqms[arms[0]])))
        improvement, test = estimate(_improvement(own, baseline)), tests.get(arm)
        gain = difference.value * (1 if normalised else scales[0].sign)
        verdict = _verdict(test, [gain, improvement.value - 0.5])
        p = test.p if test else None
        results[arm] = Overall(scores, iqm, mean, difference, improvement, p, verdict)
    return results


def _scores(sample: Sample, scale: Scale, normalised: bool) -> Array:
    scores = scale.sign * sample.scores
    if not normalised:
        return scores
    scores = scale.normalised(scores)
    return np.where(np.isinf(sample.order), np.minimum(scores, 0), scores)


def _verdict(test: Test | None, gains: Sequence[float]) -> Verdict:
    if test is None:
        return "untested"
    if test.p > LEVEL and test.opposed:
        return "depends_on_env"
    if test.p > LEVEL:
        return "noise" if test.decidable else "too_few_runs"
    if any(test.sign * gain < -1e-9 for gain in gains):
        return "mixed"
    return "better" if test.sign > 0 else "worse"
