"""`bench published`, and the comparisons with other libraries on the field's benchmarks."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import pytest
import yaml

from runner.bench import published
from runner.bench.episodes import mean_return
from runner.bench.measure import config_of
from runner.bench.peers import catching_up, defaults
from runner.cli.main import main

ROOT = Path(__file__).parents[2]


def test_a_port_is_scored_in_the_original_env(tmp_path, capsys, monkeypatch):
    original = "env=gym env.id=CartPole-v1 env.max_steps=3 env.workers=0"
    row = published.Benchmark("toy", "pole", "env=cartpole", "gymnasium", 123, original)
    monkeypatch.setattr(published, "BENCHMARKS", [row])
    path = tmp_path / "published.json"
    words = ["total_steps=1", "threads=1", "--only", "toy", "--seeds", "2", "--json", str(path)]
    assert main(["bench", "published", *words]) == 0
    (result,) = json.loads(path.read_text())["benchmarks"]
    assert (result["score"], result["published"]) == (3, 123)
    assert [run["seed"] for run in result["runs"]] == [1, 2]
    assert all(run["eval_return"] > 8 for run in result["runs"])
    assert "toy/pole" in capsys.readouterr().out


@pytest.mark.parametrize("row", {row.group: row for row in published.BENCHMARKS}.values())
def test_each_group_of_benchmarks_has_a_valid_config(row):
    pytest.importorskip(row.needs)
    assert row.env in config_of(*row.overrides.split()).env.label


def test_the_mean_return_counts_whole_episodes():
    env = gymnasium.make("MountainCar-v0", max_episode_steps=7)
    assert mean_return(env, lambda *_: 1, 3) == -7


@pytest.mark.parametrize(("scores", "reached"), [((1, 5, 600), 3), ((1, 600, 600), 0)])
@pytest.mark.long
def test_a_race_times_us_to_the_rivals_median_score(monkeypatch, scores, reached):
    clock = [0.0]

    class Rival:
        """Takes a minute to compile, and then 20 steps a second."""

        name, episodes = "slow", 4

        def __init__(self, env_id, seed):
            self.seed, self.steps = seed, 0
            clock[0] += 60

        def train(self):
            clock[0] += 0.5
            self.steps += 10
            return self.steps

        def score(self):
            return scores[self.seed]

    monkeypatch.setattr(catching_up, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(catching_up, "process_pool", ThreadPoolExecutor)
    race = catching_up.Race(Rival, "pole", 100, "env=cartpole total_steps=4000 threads=1")
    (row,) = catching_up.run_catching_up([race], range(3), scale=2, cores=1)
    assert row["their_steps"] == 10 + 50 * 20
    assert (row["their_score"], row["seeds_reached"]) == (scores[1], reached)
    middle = sorted(run["seconds"] for run in row["runs"])[1]
    assert row["times_sooner"] == (pytest.approx(50 / middle) if reached else None)


def test_our_defaults_are_scored_with_the_envs_action_mask():
    # An episode's 200 steps cost 1 each, and an illegal pickup or drop-off costs 10.
    assert defaults._ours(defaults.Task("Taxi-v4", "gymnasium", 1), 512, 0) >= -200


def test_no_search_uses_an_env_that_is_set_aside():
    searched = [yaml.safe_load(path.read_text()) for path in (ROOT / "sweeps").rglob("*.yaml")]
    assert "CartPole-v1" in str(searched)
    assert not [task.id for task in defaults.SET_ASIDE if task.id in str(searched)]
