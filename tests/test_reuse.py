"""A job that reuses an identical job's checks trains as it would alone, and misses no edit."""

import sys

import pytest

from runner import reuse
from runner.backends.fused import verify
from runner.engine import traced

EDITED = """
from runner.algos.ppo import PPO

WEIGHT = 1.0


class Edited(PPO):
    def loss(self, distribution, values, **batch):
        results = super().loss(distribution, values, **batch)
        if len(values) > 100 and WEIGHT > 2:  # the small record does not show this
            return results | {"loss": results["loss"] + values.square().mean()}
        return results | {"loss": results["loss"] + min(WEIGHT, 2) * values.mean()}
"""


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_second_job_repeats_no_check_and_gets_the_same_weights(train, monkeypatch, algo):
    words, checks = [f"algo={algo}", "total_steps=4096", "eval.episodes=4"], []
    for module, name in ((traced, "check"), (verify, "compare")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real: checks.append(real(*a)))
    with reuse.among(object()):
        alone = train(*words, "seed=2").summary
    with reuse.among(object()):
        train(*words, "seed=1")
        assert checks
        checks.clear()
        second = train(*words, "seed=2").summary
    assert not checks
    for key in ("weights_sha256", "eval", "backend"):
        assert second[key] == alone[key]


def test_a_value_that_changes_between_jobs_is_not_hidden(train, tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text(EDITED)
    monkeypatch.syspath_prepend(tmp_path)
    words = ["algo._target_=edited.Edited", "total_steps=1", "eval.episodes=0"]
    with reuse.among(object()):
        first = train(*words).summary
        sys.modules["edited"].WEIGHT = 2.0
        second = train(*words).summary
        sys.modules["edited"].WEIGHT = 3.0
        third = train(*words).summary
    del sys.modules["edited"]
    assert first["weights_sha256"] != second["weights_sha256"]
    assert [each["backend"] for each in (first, second, third)] == ["fused", "fused", "mixed"]
