import pytest

from runner.cli.main import main
from runner.notices import ignore_note
from runner.storage.run_folder import locked
from tests.analysis.folders import write_run, write_sweep
from tests.wandb_service import offline_records


def test_an_offline_run_goes_up_under_its_own_id_and_only_once(train, service, capsys):
    result = train("total_steps=6000", "threads=1", "wandb=offline")
    (name,) = {r.run.run_id for r in offline_records(result.run_dir) if r.HasField("run")}
    for _ in range(2):
        assert main(["upload", str(result.run_dir)]) == 0
    assert list(service.runs) == [name]
    assert service.runs[name].steps == [2048, 4096, 6144]
    assert service.runs[name].summary["eval_return"] == result.eval_return
    assert f"/team/runner/runs/{name}" in capsys.readouterr().out


def test_each_run_below_a_folder_goes_up_with_the_changes(tmp_path, service):
    write_run(tmp_path / "all/a=1", 8)
    write_run(tmp_path / "all/b", 4, status=None)
    assert main(["upload", str(tmp_path / "all"), "wandb.project=mine", "wandb.group=007"]) == 0
    killed, whole = service.runs.values()
    assert [row["episode_return"] for row in whole.history] == [2, 4, 6, 8]
    assert (whole.fields["project"], whole.fields["groupName"]) == ("mine", "007")
    assert (whole.exit_codes, killed.exit_codes) == ([0], [1])


def test_a_sweeps_trials_go_up_in_one_group(tmp_path, service):
    write_sweep(tmp_path / "outputs/tuning", 1)
    assert main(["upload", str(tmp_path / "outputs/tuning")]) == 0
    assert [run.fields["groupName"] for run in service.runs.values()] == ["tuning"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("wandb.projet=a", "Did you mean 'wandb.project'?"),
        ("wandb.video=3", "wandb.video=3 is not allowed"),
        ("wandb.project=a/b", "wandb.project=a/b is not allowed"),
        ("nowhere", "nowhere does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(tmp_path, service, capsys, word, message):
    assert main(["upload", str(write_run(tmp_path / "run")), word]) == 2
    assert message in capsys.readouterr().err
    assert not service.runs


def test_a_run_that_is_still_going_is_refused(tmp_path, service, capsys):
    with locked(folder := write_run(tmp_path / "run"), ignore_note):
        assert main(["upload", str(folder)]) == 2
    assert "is in use" in capsys.readouterr().err


def test_without_a_key_it_fails_and_does_not_go_offline(tmp_path, service, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_API_KEY")
    assert main(["upload", str(folder := write_run(tmp_path / "run"))]) == 2
    assert "wandb login" in capsys.readouterr().err
    assert not (folder / "wandb").exists()


def test_a_server_that_refuses_is_an_error(tmp_path, service, capsys):
    service.refusal = "user is not logged in"
    assert main(["upload", str(write_run(tmp_path / "run"))]) == 1
    assert "error: W&B could not take" in capsys.readouterr().err
