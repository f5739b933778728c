"""Expands a multirun into its jobs, without composing each of them.

Jobs that differ only in plain values, such as `seed` or `algo.gamma`, share one composition.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from runner.config.compose import Composed, compose, name_overrides, resolved
from runner.config.groups import NAMED_BY
from runner.config.hydra_source import FILE_GROUP, hydra_errors
from runner.config.overrides import Choice, axes, parse, require_few_jobs
from runner.config.recipes import GENERAL, NONE
from runner.config.request import Request, sweeper_params, unresolved
from runner.config.trees import value_at
from runner.notices import Notices
from runner.storage.reading import flat

if TYPE_CHECKING:
    from runner.config.schema import EnvProbes

NUMBERED = "${hydra.job.num}"  # Hydra's default for hydra.sweep.subdir
# The files and the recipe are chosen from these.
_CHOOSING_KEYS = (
    *("env.name", "env.id", "env.source", "algo._target_", "policy._target_"),
    *(f"{group}.{key}" for group, key in NAMED_BY.items()),
)
_MANY_TEMPLATES = 20


class Template:
    """A composed config, into which each job puts its own values."""

    def __init__(self, request: Request, probes: "EnvProbes") -> None:
        notices = Notices(aloud=False)
        self.composed: Composed = compose(request, notices, None, probes, 0)
        self.notes = notices.notes
        self.raw = raw = unresolved(self.composed.config)
        self._interpolated = [name for name in self.composed.tree if "${" in str(raw[name])]
        self._numbered = raw["hydra"]["sweep"]["subdir"] == NUMBERED
        self._names_overrides = "override" in str([raw["hydra"]["sweep"], raw | {"hydra": None}])

    def takes(self, choice: Choice) -> bool:
        """Tells whether another value for this key would have changed nothing else."""
        key, composed = str(choice.key), self.composed
        written = flat(self.raw)
        # An env without a recipe gets one by its spaces, which any of its keys may change.
        by_spaces = composed.recipe.startswith((*GENERAL, NONE))
        choosing = [k for k in written if k in _CHOOSING_KEYS or (by_spaces and k[:4] == "env.")]
        if key in choosing or any("${" in str(written[each]) for each in choosing):
            return False
        try:
            return repr(value_at(composed.tree, key)) == repr(choice.value)
        except KeyError:
            return False

    def fill(self, choices: Sequence[Choice], number: int) -> tuple[dict[str, Any], str]:
        """Returns the values that turn the template into one job, and the job's subfolder."""
        values = {each.key: each.value for each in choices if each.key}
        if self._numbered and not self._interpolated:
            return values, str(number)
        config, tree = self.composed.config, self.composed.tree
        with hydra_errors():
            for key, value in values.items():
                OmegaConf.update(config, key, value, merge=False)
            config.hydra.job.id = config.hydra.job.num = number
            if self._names_overrides:
                name_overrides(
                    config, [each for choice in choices for each in _parsed(choice.line)]
                )
            sections = {name: resolved(config, name) for name in self._interpolated}
            values |= {name: node for name, node in sections.items() if node != tree[name]}
            return values, str(config.hydra.sweep.subdir)


@functools.lru_cache(maxsize=1024)
def _parsed(line: str) -> list[Override]:
    return parse([line])


@dataclass(frozen=True)
class GridJob:
    template: Template
    lines: list[str]  # its overrides
    values: dict[str, Any]
    subdir: str


def expand(first: Request, probes: "EnvProbes", notice: Callable[[str], None]) -> list[GridJob]:
    """Returns the jobs of the command that `first` belongs to, in Hydra's order."""
    trees: dict[tuple[str, ...], list[tuple[list[bool], dict[tuple[str, ...], Template]]]] = {}
    jobs, count = list[GridJob](), 0

    def template_for(choices: Sequence[Choice]) -> tuple[Template, list[Choice]]:
        nonlocal count
        for taken, templates in (known := trees.setdefault(_shape(choices), [])):
            own = [c if t else Choice(c.line) for c, t in zip(choices, taken, strict=True)]
            if template := templates.get(_shape(own)):
                return template, own
        if (count := count + 1) == _MANY_TEMPLATES:
            notice("the jobs select many different config files, and composing them takes a while")
        template = Template(first.with_overrides(choice.line for choice in choices), probes)
        if jobs:  # so that ${now:...} is the same for all
            OmegaConf.copy_cache(jobs[0].template.composed.config, template.composed.config)
        taken = [bool(choice.key) and template.takes(choice) for choice in choices]
        own = [c if t else Choice(c.line) for c, t in zip(choices, taken, strict=True)]
        if not (same := [templates for other, templates in known if other == taken]):
            known.append((taken, {}))
        (same[0] if same else known[-1][1])[_shape(own)] = template
        return template, own

    for number, choices in enumerate(_combinations(first)):
        template, own = template_for(choices)
        jobs.append(GridJob(template, [c.line for c in own], *template.fill(own, number)))
    return jobs


def _shape(choices: Sequence[Choice]) -> tuple[str, ...]:
    return tuple(choice.key or choice.line for choice in choices)


def _combinations(first: Request) -> Iterator[Sequence[Choice]]:
    """Combines the command line's values with those of each file's hydra.sweeper.params."""
    groups = {*first.choices, FILE_GROUP}

    def plain(axis: list[Choice]) -> list[Choice]:
        return [Choice(each.line) if each.key in groups else each for each in axis]

    typed = [*itertools.product(*map(plain, axes(parse(first.words, first.loader))))]
    grids: dict[tuple[str, ...], list[list[Choice]]] = {}
    for choices in typed:
        if (shape := _shape(choices)) not in grids:
            request = first.with_overrides(choice.line for choice in choices)
            grids[shape] = [*map(plain, axes(sweeper_params(request)))]
    require_few_jobs(sum(math.prod(map(len, grids[_shape(choices)])) for choices in typed))
    for choices in typed:
        for from_file in itertools.product(*grids[_shape(choices)]):
            yield (*from_file, *choices)
