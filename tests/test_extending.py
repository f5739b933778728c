"""Classes from outside the package, starting with those that docs/extending.md shows.

tests/releases/test_algorithms.py trains an algorithm that is written from scratch.
"""

import re
import sys
from pathlib import Path

import pytest

import runner
from runner.cli.main import main
from runner.errors import InputError
from tests.backends.recurrent_modules import GRUCell
from tests.storage.folders import records

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"


@pytest.fixture
def examples(tmp_path, monkeypatch):
    names = []
    for name, code in re.findall(r"(?s)```python\n# (\w+).py\n(.*?)```", PAGE.read_text()):
        (tmp_path / f"{name}.py").write_text(code)
        names.append(name)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in names:
        sys.modules.pop(name, None)


def test_an_outside_policy_trains_and_is_imported_again_only_with_allow_import(train, examples):
    result = train("policy._target_=my_policy.Residual", "policy.width=12.7", "total_steps=40000")
    assert result.eval_return > 0.9
    assert result.summary["backend_by_step"]["gradient"] == "fused"

    del sys.modules["my_policy"]
    with pytest.raises(InputError, match=r"my_policy\.Residual.*allow_import=True"):
        runner.load(result)
    assert main(["eval", str(result.run_dir)]) == 2
    assert "my_policy" not in sys.modules
    assert runner.load(result, allow_import=True).policy.network.encoder.out_features == 12
    assert runner.evaluate(result, "device=cpu", allow_import=True).mean == result.eval_return
    with pytest.raises(InputError, match=r"Did you mean 'policy\.width'"):
        train("policy._target_=my_policy.Residual", "policy.widht=12")


def test_an_outside_policy_takes_a_recipe_without_its_network(train, examples):
    words = (
        "env=cartpole",
        "policy._target_=my_policy.Residual",
        "total_steps=1",
        "eval.episodes=0",
    )
    assert "the recipe's policy." in train(*words).summary["notices"][0]
    with pytest.raises(InputError, match=r"unknown key 'policy\.activation'"):
        train(*words, "policy.activation=tanh")


def test_an_auxiliary_loss_is_learnt_and_logged_and_loading_needs_no_algorithm(train, examples):
    words = ("algo._target_=my_algo.GentlePPO", "total_steps=40000")
    free, held = (train(*words, f"algo.logit_weight={weight}") for weight in (0, 1))
    assert records(held.run_dir)[-1]["logits"] < records(free.run_dir)[-1]["logits"] / 3
    del sys.modules["my_algo"]
    assert runner.evaluate(free, "eval.greedy=true").mean == 1
    assert "my_algo" not in sys.modules


class Gru(GRUCell):
    def __init__(self, config, spaces):
        super().__init__(spaces, 16)


class NoValue(Gru):
    def forward(self, *inputs):
        return super().forward(*inputs)[0]


def test_an_outside_recurrent_policy_remembers(train):
    task = ("env.memory=1", "env.length=2", "algo.horizon=8", "algo.learning_rate=0.02")
    result = train(f"policy._target_={__name__}.Gru", *task, "total_steps=30000")
    assert result.eval_return > 0.9
    assert result.summary["backend"] == "fused"


def test_a_module_that_breaks_the_protocol_gets_the_expected_shapes(train):
    with pytest.raises(InputError, match=r"env probe, NoValue.forward does not fit.*\[3, 5, 2\]"):
        train(f"policy._target_={__name__}.NoValue")


def test_a_callback_sees_each_record_and_can_end_the_training(train):
    steps = []

    def third(record, policy):
        steps.append(record["step"])
        return len(steps) == 3

    summary = train("log.interval=1", callback=third).summary
    assert steps == [2048, 4096, 6144]
    assert (summary["steps"], summary["status"], summary["eval"]["episodes"]) == (
        6144,
        "finished",
        256,
    )
