import signal
import subprocess
import sys

import gymnasium
import pytest

import runner
from runner.envs.native import EnvConfig
from runner.envs.random_play import random_play
from runner.errors import InputError
from runner.extension import native
from runner.training.curriculum import Curriculum, CurriculumConfig
from tests.envs.class_envs import Coins, Lock
from tests.envs.reporting import Pair, Pays, wrapped
from tests.storage.folders import records

LOCK = ("env.num_envs=32", "total_steps=300_000", "algo.learning_rate=0.003", "eval.episodes=64")
STAGES = "curriculum.length={values:[2,8,30],metric:opened,threshold:0.8}"


def test_a_sparse_task_is_learnt_with_a_curriculum_and_not_without(train):
    alone, helped = train(*LOCK, env=Lock), train(*LOCK, STAGES, env=Lock)
    assert alone.summary["steps"] == helped.summary["steps"]
    assert alone.eval_return == 0 and helped.eval_return > 0.8
    assert helped.summary["eval"]["metrics"]["pressed"] > 25  # it is evaluated on the last value
    logged = [
        (r["curriculum_length_stage"], r["curriculum_length"]) for r in records(helped.run_dir)
    ]
    assert [*dict.fromkeys(logged)] == [(0, 2), (1, 8), (2, 30)]
    assert runner.evaluate(helped, env=Lock).mean == helped.eval_return
    assert runner.evaluate(helped, "env.length=3", env=Lock).mean_length <= 3


def test_an_easy_stage_neither_stops_the_run_nor_gives_its_best_policy(train):
    result = train(*LOCK, STAGES, "score=opened", "stop.at_score=0.5", "log.interval=1", env=Lock)
    logged = records(result.run_dir)
    assert any(r["episode_opened"] > 0.5 for r in logged if r["curriculum_length"] == 2)
    assert result.summary["ended_by"] == "score" and logged[-1]["episode_pressed"] >= 15
    assert result.summary["best"]["step"] == result.summary["steps"]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.long
def test_a_run_that_is_killed_between_two_stages_resumes_to_the_same_weights(train, tmp_path):
    words = (*LOCK, STAGES, "checkpoint.interval=1", "log.interval=1", "total_steps=80_000")
    whole = train(*words, env=Lock)
    script = """if True:
        import os, sys, runner
        from tests.envs.class_envs import Lock
        seen = []
        def kill(record, policy):
            seen.append(record["curriculum_length_stage"])
            if seen.count(1) == 2:
                os.kill(os.getpid(), 9)
        runner.train(*sys.argv[1:], env=Lock, callback=kill)"""
    folder = tmp_path / "killed"
    command = [sys.executable, "-c", script, *words, "device=cpu", f"hydra.run.dir={folder}"]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert records(folder)[-1]["curriculum_length_stage"] == 1
    resumed = runner.resume(folder, allow_import=True)
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    stages = [
        [r["curriculum_length_stage"] for r in records(run.run_dir)] for run in (whole, resumed)
    ]
    assert stages[0] == stages[1] and stages[0][-1] == 2


@pytest.mark.parametrize("more", [(), ("overlap=true",)])
def test_a_schedule_on_a_cpp_env_resumes_exactly_on_any_number_of_threads(train, more):
    words = ("env=cartpole", "total_steps=8192", "log.interval=1", "eval.episodes=0", *more)
    words += ("curriculum.pole_length.values=[0.5,2]", "curriculum.max_steps.values=[5,21]")
    whole = train(*words, "threads=3")
    part = train(*words, callback=lambda record, _: record["step"] >= 3000)
    assert runner.resume(part).summary["weights_sha256"] == whole.summary["weights_sha256"]
    for before, record in zip(logged := records(whole.run_dir), logged[1:], strict=False):
        share = before["step"] / 8192
        assert record["curriculum_pole_length"] == pytest.approx(0.5 + 1.5 * share)
        assert record["curriculum_max_steps"] == round(5 + 16 * share) >= record["episode_length"]
    assert logged[0]["episode_length"] == 5 and logged[-1]["episode_length"] > 12


def test_a_cpp_env_finishes_each_episode_under_the_values_that_it_began_with():
    envs = EnvConfig("mountain_car", 300, {"max_steps": 5}).make(300, 0, 0, native.Pool(2))
    ends = []
    for time, step in zip(range(1, 12), random_play(envs), strict=False):
        ends += [time] * bool(step.truncated.all())
        if time == 1:
            envs.set_parameters({"max_steps": 2})
    assert ends == [5, 7, 9, 11]


def test_a_class_derives_its_numbers_again_from_each_value(train):
    words = ("env.num_envs=32", "total_steps=4096", "log.interval=1", "env.max_steps=1")
    bonus = "curriculum.bonus={values:[0,50],interpolate:false,eval:500}"
    result = train(*words, bonus, env=Coins)
    means = [record["episode_return"] for record in records(result.run_dir)]
    assert max(means[:2]) < 2 and 99 < means[-1] < 102 and 999 < result.eval_return < 1002


def test_one_note_gives_the_evaluated_value_of_every_parameter(train):
    prize, reward = "curriculum.prize.values=[1,2]", "curriculum.step_reward={values:[0],eval:1}"
    notes = train(prize, reward, "total_steps=1", "eval.episodes=0").summary["notices"]
    (note,) = (note for note in notes if "curriculum" in note)
    assert note.endswith("Evaluations use prize=2.0, step_reward=1.0")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (CurriculumConfig((0.0, 1.0, 5.0)), [0, 0.5, 1, 3, 5]),
        (CurriculumConfig((0, 3)), [0, 1, 2, 2, 3]),
        (CurriculumConfig((4.0, 0.0), steps=(25, 75)), [4, 4, 2, 0, 0]),
        (CurriculumConfig((1, 9), steps=(0, 75), interpolate=False), [1, 1, 1, 9, 9]),
        (CurriculumConfig(("easy", "hard")), ["easy", "easy", "hard", "hard", "hard"]),
        (CurriculumConfig((7,)), [7] * 5),
    ],
)
def test_a_schedule_gives_these_values(config, expected):
    assert [config.scheduled_value(step, 100) for step in range(0, 101, 25)] == expected


def test_a_stage_waits_for_enough_episodes_of_its_own():
    config = CurriculumConfig((1, 2, 3), metric="-cost", threshold=(0.5, 0.2), episodes=5)
    curriculum, seen = Curriculum({"level": config}, 100, 10, print), []
    for episodes, cost in [(9, 0), (1, 0), (10, 0), (10, 3), (10, 2), (10, 0)]:
        curriculum.advance(0, {"episodes": episodes, "cost": cost}, {})
        seen.append(curriculum.values["level"])
    assert seen == [1, 2, 2, 2, 3, 3]


def vector(num_envs):
    return gymnasium.vector.SyncVectorEnv([wrapped] * num_envs)


@pytest.mark.parametrize(
    ("factory", "workers"), [(wrapped, 0), (wrapped, 2), (vector, 0), (lambda: Pair(Pays()), 0)]
)
def test_attributes_and_setters_of_python_envs_follow_and_resume(train, factory, workers):
    words = ("env.num_envs=4", f"env.workers={workers}", "total_steps=512", "algo.horizon=16")
    words += ("log.interval=1", "eval.episodes=4", "policy.scaling.kind=none")
    level = "curriculum.level={values:[1,2],metric:length,threshold:3,episodes:1,eval:7}"
    tip = "curriculum.set_tip={values:[none,large],steps:[0,256]}"
    stop = None if workers else lambda record, _: record["step"] == 384
    result = train(*words, level, tip, env=factory, callback=stop)
    if stop:
        result = runner.resume(result, env=factory)
    logged = records(result.run_dir)
    assert (logged[0]["episode_return"], result.eval_return) == (3, 321)
    assert logged[-1]["episode_return"] == 306 and logged[-1]["curriculum_level"] == 2
    assert factory is vector or {record["episode_steady"] for record in logged} == {1}


def test_a_stage_can_follow_the_evaluation(train):
    prize = "curriculum.prize={values:[1,2,3],metric:eval_return,threshold:-1,eval:5}"
    result = train(prize, "total_steps=8192", "eval.interval=1", "env.num_envs=64")
    assert [record["curriculum_prize"] for record in records(result.run_dir)][:4] == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("curriculum.prise.values=[1]", "Did you mean 'prize'"),
        ("curriculum.prize.value=[1]", "Did you mean 'curriculum.prize.values'"),
        ("curriculum.prize=[1,2]", "holds keys"),
        ("curriculum.prize.values=[]", "is empty"),
        ("curriculum.actions.values=[2,0]", "curriculum.actions.values=0 is not allowed"),
        ("curriculum.actions.values=[2,3]", "changes the env's spaces"),
        ("curriculum.prize={values:[1,2],steps:[5,5]}", "2 rising step counts"),
        ("curriculum.prize={values:[1,2],metric:return}", "both a metric and a threshold"),
        ("curriculum.prize={values:[1,2],metric:won,threshold:1}", "unknown metric"),
        ("curriculum.prize={values:[1,2],metric:eval_return,threshold:1}", "Set eval.interval"),
        ("curriculum.prize={values:[1,2],metric:return,threshold:[1,2]}", "one number, or 1"),
        ("env=gym env.id=CartPole-v1 curriculum.gravty.values=[1]", "Did you mean 'gravity'"),
        (
            "env=python env.id=tests.envs.class_envs:Coins curriculum.size.values=[3,4]",
            "changes the shape or type of self.grid",
        ),
    ],
)
def test_a_curriculum_that_cannot_work_is_refused_before_training(train, tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        train(*words.split())
    assert not list(tmp_path.iterdir())
