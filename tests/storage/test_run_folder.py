import shlex
import shutil

import pytest
import yaml

import runner
from runner.errors import InputError
from runner.storage.checkpoint import weights_sha256
from runner.storage.run_folder import claimed
from runner.training import save_checkpoint
from runner.training.job import Job
from tests.building import refuse
from tests.storage.folders import (
    SMALL,
    ctrl_c_at,
    format_1,
    records,
    steps_saved,
    stopped,
    summary_of,
)

FOUR_UPDATES = (*SMALL, "total_steps=512", "checkpoint.interval=128", "checkpoint.keep=2")


def test_a_folder_is_claimed_only_once(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with claimed(tmp_path, {"seed": 1}, refuse):
        pass
    with pytest.raises(InputError, match="already holds"), claimed(tmp_path, {"seed": 2}, refuse):
        pass
    assert yaml.safe_load((tmp_path / "config.yaml").read_text()) == {"seed": 1}


def rename(folder):
    return folder.rename(folder.with_name("new name"))


def rename_parent(folder):
    return rename(folder.parent) / folder.name


def rename_and_reuse_the_name(folder):
    new = rename(folder)
    folder.mkdir()
    return new


def delete(folder):
    shutil.rmtree(folder)
    return folder


def assert_complete(result, folder):
    assert (result.run_dir, summary_of(folder)) == (folder, result.summary)
    assert [record["step"] for record in records(folder)] == [128, 256, 384, 512]
    assert steps_saved(folder) == [384, 512]
    assert weights_sha256(runner.load(folder).policy) == result.summary["weights_sha256"]
    assert result.best.exists()
    assert not list(folder.rglob("*.partial"))


@pytest.mark.parametrize("move", [rename, rename_parent, rename_and_reuse_the_name, delete])
def test_a_run_whose_folder_moves_during_training_loses_nothing(train, tmp_path, move):
    places = [tmp_path / "day" / "time"]

    def move_once(record, policy):
        if record["step"] == 256:
            places.append(move(places[0]))

    result = train(*FOUR_UPDATES, f"hydra.run.dir={places[0]}", callback=move_once)
    assert_complete(result, places[1])
    assert result.summary["notices"] == [
        f"the run's folder was renamed or deleted, and is now {places[1]}"
    ]
    assert list(tmp_path.rglob("summary.json")) == [places[1] / "summary.json"]


def test_a_rename_during_the_write_of_the_last_checkpoint_loses_nothing(
    train, tmp_path, monkeypatch
):
    def rename_first(chunk, bytes_of=save_checkpoint.bytes_of):
        if list(tmp_path.glob("run0/checkpoints/.step_*512.*")):
            rename(tmp_path / "run0")
        return bytes_of(chunk)

    monkeypatch.setattr(save_checkpoint, "bytes_of", rename_first)
    assert_complete(train(*FOUR_UPDATES), tmp_path / "new name")


def test_a_stopped_run_prints_a_resume_command_with_its_folders_new_name(train, tmp_path, capsys):
    def rename_and_stop(record, policy):
        rename(tmp_path / "run0")
        ctrl_c_at(0)(record, policy)

    with pytest.raises(KeyboardInterrupt):
        train(*FOUR_UPDATES, callback=rename_and_stop)
    assert shlex.split(capsys.readouterr().err.splitlines()[-1])[-1] == str(tmp_path / "new name")


@pytest.mark.parametrize(
    "inside", ["", "checkpoints", "checkpoints/step_0000000000020480.safetensors"]
)
def test_a_run_whose_folder_is_named_checkpoints_resumes(tmp_path, inside):
    folder = format_1(tmp_path).rename(tmp_path / "checkpoints")
    path = folder / inside
    assert runner.resume(path).run_dir == folder
    assert weights_sha256(runner.load(path).policy) == summary_of(folder)["weights_sha256"]


def test_a_resumed_run_keeps_the_name_of_its_recipe_even_after_a_kill(
    train, tmp_path, monkeypatch, capsys
):
    def with_recipe(self, *arguments, init=Job.__init__, **keywords):
        init(self, *arguments, **keywords)
        vars(self)["recipe"] = "probe/tuned"

    with monkeypatch.context() as patch:
        patch.setattr(Job, "__init__", with_recipe)
        stopped(train, 128, *FOUR_UPDATES, "log.console=plain")
    (tmp_path / "run0" / "summary.json").unlink()  # a kill leaves none
    for steps in (256, 384):
        result = runner.resume(tmp_path / "run0", f"total_steps={steps}")
        assert result.summary["recipe"] == "probe/tuned"
    assert capsys.readouterr().out.count("\nrecipe: probe/tuned\n") == 3
