import pytest

from runner.algos.ppo import PPO
from runner.errors import InputError
from runner.storage.checkpoint import weights_sha256
from tests.storage.folders import FORMAT_1, SMALL


def test_a_new_run_starts_from_saved_weights_and_scaling_before_its_algorithm_is_built(
    train, monkeypatch
):
    words, built = (*SMALL, "policy.scaling.kind=auto"), []
    source = train(*words, "total_steps=128")

    def build(self, config, policy, *rest, original=PPO.__init__):
        built.append(weights_sha256(policy))
        original(self, config, policy, *rest)

    monkeypatch.setattr(PPO, "__init__", build)
    still = ("seed=2", "total_steps=128", "algo.learning_rate=0", "policy.activation=tanh")
    summary = train(*words, *still, f"init_from='{source.run_dir}'").summary
    assert built == [summary["weights_sha256"]] == [source.summary["weights_sha256"]]
    assert (summary["steps"], summary["calibration_steps"]) == (128, 0)
    assert "trained with policy.activation=relu" in summary["notices"][1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FORMAT_1, r"there, and .* here. It was trained with policy.hidden_size=8"),
        (FORMAT_1 / "nowhere", "init_from: .*nowhere does not exist"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_a_folder_is_made(
    train, tmp_path, source, message
):
    with pytest.raises(InputError, match=message):
        train("env.actions=4", "policy.hidden_size=9", f"init_from='{source}'")
    assert not list(tmp_path.iterdir())
