"""What a resume takes, what it refuses, and what it does to the folder."""

import json
from functools import partial

import pytest
import yaml

import runner
from runner.cli.main import main
from runner.errors import InputError
from tests.storage.folders import (
    SMALL,
    checkpoints,
    contents,
    flip_bit,
    format_1,
    records,
    rewrite,
    steps_saved,
    stopped,
    summary_of,
)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_schedules_follow_a_raised_total_and_the_run_says_so(train):
    words = ("total_steps=256", "algo.learning_rate=0.004", "algo.schedule=linear")
    first = train(*SMALL, *words, "wandb.tags=['1e3','0,5']")  # text, which must stay so
    result = runner.resume(first, "total_steps=512", "algo.learning_rate=0.008")
    rates = [record["learning_rate"] for record in records(result.run_dir)]
    assert rates == pytest.approx([0.004, 0.002, 0.008 * 2 / 4, 0.008 * 1 / 4])
    assert "from 256 to 512, and the schedules now follow" in result.summary["notices"][0]
    assert yaml.safe_load((result.run_dir / "config.yaml").read_text())["total_steps"] == 512
    assert result.summary["train_seconds"] > records(result.run_dir)[2]["seconds"]
    assert records(result.run_dir)[2]["seconds"] > first.summary["train_seconds"]
    kept = result.run_dir / "provenance" / "launch_001.summary.json"
    assert json.loads(kept.read_text()) == first.summary


def test_a_finished_run_stays_as_it_is(tmp_path, capsys):
    before = contents(folder := format_1(tmp_path))
    assert runner.resume(folder, "seed=1").summary == summary_of(folder)
    assert "has finished at step 20,480" in capsys.readouterr().err
    assert contents(folder) == before


def test_a_resume_may_set_a_key_that_the_saved_config_lacks(train):
    folder = train(*SMALL, "total_steps=256").run_dir
    edit(folder / "config.yaml", "  curve: false\n", "")
    runner.resume(folder, "total_steps=512", "log.curve=true")
    assert (folder / "curve.png").exists()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("log.curv=true", "Did you mean 'log.curve'?"),
        ("policy.hidden_size=9", "policy.hidden_size cannot change in a saved run"),
        ("algo.gamma=0.5", "init_from=RUN"),
        ("env=breakout", "env cannot change"),
        ("seed=2", "seed cannot change"),
        ("hydra.run.dir=other", "hydra.run.dir cannot change"),
        ("total_step=1", "Did you mean 'total_steps'?"),
        ("total_steps=100", "below the 20,480 steps"),
        ("total_steps=1e5,2e5", "must give total_steps one value"),
        ("checkpoint.keep=0", "checkpoint.keep=0 is not allowed"),
        ("device=cuda:99", "does not work here"),
    ],
)
def test_an_override_that_cannot_apply_is_refused(tmp_path, capsys, word, message):
    before = contents(folder := format_1(tmp_path))
    assert main(["resume", str(folder), "total_steps=30000", word]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert contents(folder) == before


def damage_all(folder):
    for path in checkpoints(folder):
        flip_bit(path, -1)


def config(old, new):
    return lambda folder: edit(folder / "config.yaml", old, new)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (config("gamma: 0.99", "gamma: 0.5"), "algo.gamma=0.5, but the run was trained with 0.99"),
        (config("runner.algos.ppo.PPO", "this.s"), r"algo._target_=this.s.*--allow-import"),
        (config("seed: 1", "seed: !!python/name:os.system"), "config.yaml, line 2"),
        (config("format_version: 1", "format_version: 2"), "Upgrade runner"),
        (config("# format_version: 1", "name: theirs"), "is not a run's config"),
        (lambda f: rewrite(checkpoints(f)[1], lambda m: m | {"format_version": "2"}), "Upgrade"),
        (
            lambda f: rewrite(checkpoints(f)[1], lambda m: m | {"training": '{"ranks": [1]}'}),
            "damaged",
        ),
        (damage_all, "fails its checksum. There is no older one"),
    ],
)
def test_a_folder_that_cannot_go_on_is_refused_and_left_alone(tmp_path, spoil, message):
    spoil(folder := format_1(tmp_path))
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        runner.resume(folder, "total_steps=30000")
    assert contents(folder) == before


def test_what_is_no_run_is_refused(tmp_path):
    best = format_1(tmp_path) / "checkpoints" / "best.safetensors"
    for path, message in (
        (tmp_path / "nowhere", "does not exist"),
        (tmp_path, "is not a run's folder"),
        (best, "init_from=FILE"),
    ):
        with pytest.raises(InputError, match=message):
            runner.resume(path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(tmp_path):
    newest = checkpoints(folder := format_1(tmp_path))[-1]
    flip_bit(newest, -1)  # not in the policy, which is all that `load` reads
    damaged = newest.read_bytes()
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    notices = runner.resume(folder).summary["notices"]
    assert notices[0].endswith("its checksum. Falling back to step_0000000000010240.safetensors")
    assert [record["step"] for record in records(folder)] == [10240, 20480]
    assert steps_saved(folder) == [10240, 20480]
    assert (folder / "checkpoints" / "set_aside" / newest.name).read_bytes() == damaged


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(train):
    whole = train(*SMALL, "total_steps=256")
    for path in (*checkpoints(whole.run_dir), whole.run_dir / "summary.json"):
        path.unlink()
    again = runner.resume(whole)
    assert again.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert [record["step"] for record in records(whole.run_dir)] == [128, 256]
    assert "starts at step 0" in again.summary["notices"][0]


def test_a_run_that_was_killed_after_its_last_checkpoint_only_gets_its_score(tmp_path):
    before = summary_of(folder := format_1(tmp_path))
    for name in ("summary.json", "config.yaml"):
        (folder / name).unlink()
    after = runner.resume(folder, "instruction_set=auto").summary
    assert (after["weights_sha256"], after["best"]) == (before["weights_sha256"], before["best"])
    assert after["eval_return"] == pytest.approx(before["eval_return"], abs=0.01)


def test_a_requeued_job_resumes_its_own_run_and_no_other(tmp_path, monkeypatch):
    train = partial(runner.train, "env=probe", "device=cpu", "log.curve=false")
    words = (*SMALL, "total_steps=384", f"hydra.run.dir={tmp_path}/[a]/${{now:%Y/%M-%S_%f}}")
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    stopped(train, 128, *words)
    (first,) = (path.parent for path in tmp_path.rglob("summary.json"))
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert train(*words, "seed=2").run_dir != first
    result = train(*words)
    assert (result.run_dir, result.summary["status"]) == (first, "finished")
    assert [record["step"] for record in records(first)] == [128, 256, 384]
    assert steps_saved(first) == [128, 384]
    monkeypatch.setenv("SLURM_JOB_ID", "78")
    assert train(*words).run_dir != first
