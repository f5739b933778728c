import json

import numpy as np
import pytest

from runner.analysis.figures import lines_of
from runner.analysis.findings import gather
from runner.cli.main import main
from runner.notices import Notices
from tests.analysis.folders import write_experiment, write_run, write_sweep

LOW, HIGH = [4, 8, 12, 16, 20], [24, 28, 32, 36, 40]


@pytest.fixture
def compared(tmp_path, report):
    def run(scores, *options, settings=None):
        write_experiment(tmp_path / "e", scores, settings)
        (comparison,) = report("json", "e", *options)["comparisons"]
        return comparison

    return run


def edit(path, change):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))


def test_scores_are_normalised_from_the_first_logged_value_to_the_best_score(compared):
    found = compared({"a": {"x": [4, 8], "y": [400, 400]}, "b": {"x": [5, 9], "y": [500, 400]}})
    assert [env["scale"] for env in found["envs"].values()] == [[1, 9], [100, 500]]
    # a has 3/8, 7/8, 3/4 and 3/4, and b has 1/2, 1, 1 and 3/4.
    assert [arm["iqm"]["value"] for arm in found["arms"].values()] == [0.75, 0.875]
    assert found["arms"]["b"]["difference"]["value"] == 0.125
    assert found["arms"]["b"]["improvement"]["value"] == 0.75
    assert found["envs"]["y"]["arms"]["b"]["iqm"]["value"] == 450


def test_given_scales_are_used_and_an_option_replaces_only_its_own_env(compared):
    scales = {"normalise": {"x": [0, 10], "y": [0, 1]}}
    found = compared({"a": {"x": [5], "y": [30]}}, "--normalise", "y=-10,90", settings=scales)
    assert found["arms"]["a"]["iqm"] == {"value": pytest.approx(0.45), "interval": None}


@pytest.mark.parametrize(
    ("own", "options", "verdict", "words"),
    [
        (HIGH, [], "better", "b is better than a on x"),
        (HIGH, ["--better", "lower"], "worse", "b is worse than a on x"),
        ([5, 9, 13, 17, 21], [], "noise", "between b and a on x is within the noise"),
        ([99], [], "too_few_runs", "too few runs to tell b from a"),
        (["crashed"] * 5, [], "worse", "b is worse than a on x"),
    ],
)
def test_the_verdict_is_said_plainly(compared, capsys, own, options, verdict, words):
    assert compared({"a": {"x": LOW}, "b": {"x": own}}, *options)["arms"]["b"]["verdict"] == verdict
    assert words in capsys.readouterr().out


def test_a_gain_and_a_loss_that_cancel_are_not_called_noise(compared):
    found = compared({"a": {"x": LOW, "y": HIGH}, "b": {"x": HIGH, "y": LOW}})
    assert found["arms"]["b"]["verdict"] == "depends_on_env"


def test_an_arm_that_wins_on_the_mean_and_loses_most_pairs_is_not_called_better(compared):
    found = compared({"a": {"x": np.linspace(10, 11, 20)}, "b": {"x": [9] * 11 + [99] * 9}})
    assert found["arms"]["b"]["verdict"] == "mixed"


def test_p_values_are_corrected_for_the_number_of_arms_and_any_arm_can_be_the_baseline(compared):
    found = compared({"b": {"x": HIGH}, "a": {"x": LOW}, "c": {"x": LOW}}, "--baseline", "a")
    assert list(found["arms"]) == ["a", "b", "c"]
    assert found["arms"]["b"]["p_value"] == pytest.approx(2 * 2 / 252, abs=0.005)


def test_failed_runs_score_worst_and_runs_that_may_yet_finish_are_only_counted(tmp_path, compared):
    own = [40, "diverged", "crashed", "stopped", "missing"]
    write_run(tmp_path / "e/runs/unlisted", 1e6, env="x")
    found = compared({"a": {"x": LOW}, "b": {"x": own}})
    b = found["arms"]["b"]
    assert b["runs"] == {"finished": 1, "diverged": 1, "failed": 1, "stopped": 1, "not started": 1}
    assert (b["iqm"]["value"], b["improvement"]["value"]) == pytest.approx(
        ((40 + 1 + 1) / 3, 1 / 3)
    )
    assert "2 of 10 runs failed or diverged" in found["conclusions"][1]
    assert "provisional: they lack 2 of 10 runs" in found["conclusions"][2]
    (comparison,) = gather([tmp_path / "e"], Notices()).comparisons
    assert [line[-1, 1] for line in lines_of(comparison.envs["x"], "b", "step")] == [40, 1, 1]


def test_a_failure_costs_something_even_if_no_other_value_was_ever_seen(tmp_path, report):
    write_experiment(tmp_path / "e", {"a": {"x": [7, 7], "y": [7, "crashed"]}})
    for path in tmp_path.rglob("metrics.jsonl"):
        path.unlink()
    assert report("json", "e")["comparisons"][0]["arms"]["a"]["mean"]["value"] == 0.75


def test_an_arm_that_lacks_an_env_gets_no_aggregate(compared):
    found = compared({"a": {"x": LOW, "y": LOW}, "b": {"x": HIGH, "y": ["missing"] * 5}})
    assert found["arms"]["b"]["iqm"] is None
    assert "b cannot be compared with a" in found["conclusions"][0]


def test_a_damaged_run_of_an_experiment_is_still_counted(tmp_path, report):
    write_experiment(tmp_path / "e", {"a": {"x": [1, 2]}})
    (tmp_path / "e/runs/0/config.yaml").write_text("# format_version: 1\na: [")
    found = report("json", "e", "e/runs/1")
    assert [run["status"] for run in found["runs"]] == ["unreadable", "finished"]
    assert "config.yaml, line 2" in found["notes"][0]


def test_time_to_a_threshold_is_the_median_of_all_runs(compared):
    # A run passes a quarter of its score every 100 steps and half a second.
    found = compared({"a": {"x": LOW}, "b": {"x": HIGH}}, "--threshold", "14")["envs"]["x"]["arms"]
    a, b = found["a"]["reach"], found["b"]["reach"]
    assert (a["reached"], a["of"], a["steps"]["value"]) == (2, 5, None)
    assert (b["reached"], b["steps"]["value"], b["seconds"]["value"]) == (5, 200, 1)


def test_any_metric_can_be_the_score(tmp_path, report):
    write_experiment(tmp_path / "e", {"a": {"x": [8]}}, {"threshold": 5})
    evaluation = {"mean_length": 70, "metrics": {"success": 0.25}}
    edit(tmp_path / "e/runs/0/summary.json", {"eval": evaluation})
    scores = {"eval_success": 0.25, "eval_length": 70, "train_seconds": 2, "episode_return": 8}
    for metric, score in scores.items():
        found = report("json", "e", "--metric", metric)
        assert found["runs"][0]["score"] == score
        assert "set for eval_return: threshold" in found["notes"][0]
    found = report("json", "e", "--metric", "loss", "--better", "lower", "--threshold", "x=0.4")
    assert found["comparisons"][0]["envs"]["x"]["arms"]["a"]["reach"]["steps"]["value"] == 300


def test_a_training_metric_is_averaged_over_the_last_tenth_of_the_steps(tmp_path, report):
    records = (json.dumps({"step": n, "seconds": n, "episode_return": n}) for n in range(1, 41))
    (write_run(tmp_path / "run") / "metrics.jsonl").write_text("\n".join([*records, ""]))
    edit(tmp_path / "run/summary.json", {"eval_return": None})
    found = report("json", "run")
    assert found["runs"][0]["score"] == 38.5
    assert "so the score is episode_return" in found["notes"][0]


def test_arms_are_inferred_across_envs_whose_recipes_differ(tmp_path, report):
    for env, gamma in {"x": 0.9, "y": 0.8}.items():
        for seed, (low, high) in enumerate(zip(LOW, HIGH, strict=True)):
            own = {"seed": seed, "env": env, "gamma": gamma}
            write_run(tmp_path / f"all/a{env}{seed}", low, **own)
            write_run(tmp_path / f"all/b{env}{seed}", high, _target_="mine.PPO", **own)
    write_run(tmp_path / "all/other_env", env="z")
    both, other = report("json", "all")["comparisons"]
    assert (list(both["envs"]), list(other["envs"])) == (["x", "y"], ["z"])
    assert (both["baseline"], both["arms"]["algo=mine.PPO"]["verdict"]) == ("algo=ppo", "better")


def test_a_key_that_only_one_arm_has_gives_it_a_label(tmp_path, report):
    write_run(tmp_path / "all/a")
    write_run(tmp_path / "all/b", bonus=None)
    (found,) = report("json", "all")["comparisons"]
    assert found["differences"][0]["values"] == {"ppo": "(not set)", "algo.bonus=null": "null"}


def test_copies_of_a_run_are_not_taken_as_evidence(tmp_path, report):
    for copy in range(6):
        write_run(tmp_path / f"all/a{copy}", 1)
        write_run(tmp_path / f"all/b{copy}", 2, gamma=0.5)
    assert report("json", "all")["comparisons"][0]["arms"]["algo.gamma=0.5"]["p_value"] is None


def test_the_threshold_is_the_envs_own_unless_the_score_is_no_return(tmp_path, report):
    path = write_run(tmp_path / "run") / "config.yaml"
    path.write_text(path.read_text().replace("env:", "env:\n  solved_at: 0.5"))
    for options, threshold in [([], 0.5), (["--metric", "loss"], None)]:
        (found,) = report("json", "run", *options)["comparisons"]
        assert found["envs"]["pong"]["threshold"] == threshold


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("e --metric episode_retrun", "Did you mean 'episode_return'?"),
        ("e --better more", "It takes one of higher, lower"),
        ("e --baseline c", "unknown arm in report.baseline 'c'"),
        ("e --threshold z=1", "unknown env in report.threshold 'z'"),
        ("e --threshold nan", "It takes a number"),
        ("e --threshold 1 --threshold 2", "once for each env"),
        ("e --normalise x=1", "takes ENV=POOR,GOOD"),
        ("e --normalise x=5,1", "a poor score and then a good one"),
        ("e --width 80", "from 2 up to 20"),
        ("typo", "unknown key of report 'metrc'. Did you mean 'metric'?"),
        ("newer", "format version 2"),
        ("damaged", "experiment.json: runs.0.env"),
        ("sweep --format pdf", "there are only sweeps"),
        ("sweep --metric loss", "there are only sweeps"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_written(tmp_path, capsys, words, message):
    changes = {"typo": {"report": {"metrc": "loss"}}, "newer": {"format_version": 2}}
    changes["damaged"] = {"runs": [{"arm": "a"}]}
    if (name := words.split()[0]) == "sweep":
        write_sweep(tmp_path / name, 2)
    else:
        write_experiment(tmp_path / name, {"a": {"x": [1]}}, **changes.get(name, {}))
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("report*"))


def test_many_arms_are_printed_as_a_ranking_below_the_baseline(compared, capsys):
    compared({arm: {"x": [n * 1e5]} for arm, n in zip("abcde", [2, 1, 5, 3, 4], strict=True)})
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[3:8]]
    assert rows == [["a", "200k"], ["c", "500k"], ["e", "400k"], ["d", "300k"], ["b", "100k"]]
