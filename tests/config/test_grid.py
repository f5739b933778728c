"""Jobs that share a composition get the configs that they would get alone."""

import pytest

from runner.config.compose import compose_tree
from runner.config.grid import expand
from runner.config.request import MULTIRUN, first_request
from runner.config.trees import with_values
from runner.notices import ignore_note


def jobs_of(words):
    return expand(first_request([MULTIRUN, *words.split()], None, ignore_note), {}, ignore_note)


@pytest.mark.parametrize(
    ("words", "compositions"),
    [
        ("env=cartpole,acrobot seed=range(250)", 2),
        ("algo.optimiser.name=adam,muon stop.at_return=null,3 wandb.name=s${seed} seed=1,2", 1),
        ("env=chain env.links=2,3", 1),
        ("device.name=cpu,auto wandb.tags=[a],[b]", 4),
        ("env=gym env.id=Blackjack-v1 env.kwargs.sab=true,false", 2),
    ],
)
def test_a_jobs_config_equals_its_own_composition(words, compositions):
    jobs = jobs_of(words)
    assert len({job.template for job in jobs}) == compositions
    for job in (jobs[len(jobs) // 2], jobs[-1]):
        assert with_values(job.template.composed.tree, job.values) == compose_tree(job.lines)
