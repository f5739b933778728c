"""A step on the engine refers to the objects that it watches, and must not keep them alive."""

import gc
import weakref

import torch

from runner.training import evaluation
from tests.engine.running import OnEngine


def test_evaluations_free_their_rollouts_without_the_collector(train, monkeypatch):
    rollouts, count = [], evaluation._add_rollout

    def counting(rollout, *rest):
        rollouts.append(weakref.ref(rollout))
        count(rollout, *rest)

    monkeypatch.setattr(evaluation, "_add_rollout", counting)
    gc.disable()
    try:
        train("total_steps=4096", "eval.interval=2048")
        assert rollouts and not any(reference() for reference in rollouts)
    finally:
        gc.enable()


def test_the_collector_frees_an_object_that_holds_its_own_step():
    class Owner:
        factor = 2.0

        def scaled(self, rows):
            return self.factor * rows

    owner = Owner()
    owner.step = OnEngine(owner.scaled, torch.ones(4, 2))
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None
