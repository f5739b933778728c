"""The real W&B client: offline, and online against a server on loopback."""

import pytest

import runner
from runner.cli.main import main
from runner.logging import wandb as sink
from tests.storage.folders import records as metrics
from tests.wandb_service import offline_history, offline_records, serving, values

QUICK = ("total_steps=6000", "backend=torch", "algo.minibatch_size=2048", "eval.episodes=8")
STEPS = [2048, 4096, 6144]


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as running:
        yield running


def test_offline_files_hold_the_config_the_metrics_and_the_summary(train, service):
    folder = train(*QUICK, "wandb=offline", "total_steps=6e3", "policy.num_layers=2.11327").run_dir
    records, history = list(offline_records(folder)), offline_history(folder)
    config = next(values(r.run.config.update) for r in records if r.HasField("run"))
    assert repr((config["total_steps"], config["policy"]["num_layers"])) == "(6000, 2)"
    assert [row["_step"] for row in history] == STEPS
    assert all(a.items() <= b.items() for a, b in zip(metrics(folder), history, strict=True))
    summary = values(item for r in records for item in r.summary.update)
    assert (summary["status"], summary["steps"]) == ("finished", 6144)
    assert [r.exit.exit_code for r in records if r.HasField("exit")] == [0]
    assert not service.runs


@pytest.mark.slow
def test_online_sends_the_run_with_its_video_and_checkpoint(train, service):
    words = [
        "env=cartpole",
        "recipe=none",
        "total_steps=1",
        "wandb.video=true",
        "wandb.checkpoint=true",
    ]
    result = train(*QUICK, *words, "wandb=online", "wandb.tags=[a,b]")
    (run,) = service.runs.values()
    (record,), (checkpoint,) = metrics(result.run_dir), result.run_dir.glob("checkpoints/step*")
    assert (run.config["env"]["name"], run.fields["tags"]) == ("cartpole", ["a", "b"])
    assert record.items() <= run.history[0].items()
    assert (run.summary["eval_return"], run.exit_codes) == (result.eval_return, [0])
    assert run.files[f"checkpoints/{checkpoint.name}"] == checkpoint.read_bytes()
    assert run.files[run.history[1]["video"]["path"]].startswith(b"GIF89a")


def test_a_video_that_cannot_be_made_does_not_stop_the_run(train, service, monkeypatch, capsys):
    monkeypatch.setattr(sink, "VIDEO_SECONDS", 0)
    train(*QUICK, "wandb=online", "wandb.video=true")
    assert "note: W&B gets no video: it was not done" in capsys.readouterr().err
    assert [(run.steps, run.exit_codes) for run in service.runs.values()] == [(STEPS, [0])]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_resumed_run_is_the_same_run_with_steps_that_only_rise(train, service, mode):
    folder = train(*QUICK, f"wandb={mode}", "checkpoint.interval=2048").run_dir
    # From before the last records, as after a kill.
    runner.resume(min(folder.glob("checkpoints/step*")), "total_steps=10240")
    if mode == "online":
        (run,) = service.runs.values()
        assert (run.config["total_steps"], run.exit_codes) == (10240, [0, 0])
        history = run.history
    else:
        ids = [r.run.run_id for r in offline_records(folder) if r.HasField("run")]
        assert ids[1:]
        assert len(set(ids)) == 1
        history = offline_history(folder)
    assert [row["_step"] for row in history] == [*STEPS, 8192, 10240]


def test_a_run_whose_folder_is_renamed_keeps_logging(train, service, tmp_path, monkeypatch):
    def rename(record, policy):
        if record["step"] == STEPS[0]:
            (tmp_path / "run0").rename(tmp_path / "renamed")

    monkeypatch.setattr(sink, "BLOCKING_SECONDS", 120)
    train(*QUICK, "wandb=online", callback=rename)
    assert [(run.steps, run.exit_codes) for run in service.runs.values()] == [(STEPS, [0])]


def test_a_multirun_has_one_closed_run_a_job_in_one_group(tmp_path, service):
    words = [
        "env=probe",
        "device=cpu",
        "log.curve=false",
        "total_steps=2e4",
        "threads=1",
        "eval.episodes=0",
    ]
    swept = ["algo.learning_rate=0.001,1e12", f"hydra.sweep.dir={tmp_path / 'outputs/rates'}"]
    assert main(["-m", *words, "wandb=online", *swept]) == 1
    runs = [
        (r.fields["groupName"], r.fields["displayName"], r.exit_codes)
        for r in service.runs.values()
    ]
    assert sorted(runs) == [
        ("rates", "algo.learning_rate=0.001", [0]),
        ("rates", "algo.learning_rate=1000000000000.0", [1]),
    ]


@pytest.mark.parametrize("fault", ["no key", "refused", "dead", "hanging"])
def test_a_run_that_cannot_start_online_says_so_and_logs_offline(
    train, service, monkeypatch, capsys, fault
):
    monkeypatch.setattr(sink, "START_SECONDS", 0.5)
    monkeypatch.setattr("wandb.sdk.lib.identity._RESOLVE_TIMEOUT_SECONDS", 0.1, raising=False)
    if fault == "no key":
        monkeypatch.delenv("WANDB_API_KEY")
    elif fault == "refused":
        service.refusal = "user is not logged in"
    elif fault == "dead":
        service.shutdown()
        service.server_close()
    else:
        service.answering.clear()
    result = train(*QUICK, "wandb=online")
    said = capsys.readouterr().err
    assert "note: W&B logs offline, because" in said
    assert "python -m runner upload" in said
    assert [row["_step"] for row in offline_history(result.run_dir)] == STEPS


def test_a_start_that_timed_out_leaves_no_second_run(train, service, monkeypatch):
    monkeypatch.setattr(sink, "START_SECONDS", 0.5)
    monkeypatch.setattr("wandb.sdk.lib.identity._RESOLVE_TIMEOUT_SECONDS", 0.1, raising=False)
    service.answering.clear()
    folder = train(*QUICK, "wandb=online").run_dir
    service.answering.set()
    monkeypatch.setattr(sink, "START_SECONDS", 60)
    assert main(["upload", str(folder)]) == 0
    assert [run.steps for run in service.runs.values()] == [STEPS]


def test_after_a_failed_start_the_next_run_does_not_wait_for_the_server(train, service):
    service.refusal = "user is not logged in"
    train(*QUICK, "wandb=online")
    service.refusal = None
    assert offline_history(train(*QUICK, "wandb=online").run_dir)
    assert not service.runs


def test_a_server_that_hangs_during_the_run_does_not_stop_it(train, service, monkeypatch, capsys):
    monkeypatch.setattr(sink, "FINISH_SECONDS", 0.5)
    monkeypatch.setattr(sink, "BLOCKING_SECONDS", 120)
    result = train(*QUICK, "wandb=online", callback=lambda *_: service.answering.clear())
    assert (result.summary["status"], result.summary["steps"]) == ("finished", 6144)
    assert "the server has not received all of it. To send it later" in capsys.readouterr().err


def test_a_client_that_raises_does_not_stop_the_run(train, monkeypatch):
    def broken(**_):
        raise ConnectionResetError("its service has died")

    monkeypatch.setattr("wandb.init", broken)
    summary = train(*QUICK, "wandb=offline").summary
    assert summary["status"] == "finished"
    assert summary["notices"] == [
        "logging to W&B has stopped: ConnectionResetError: its service has died"
    ]


@pytest.mark.parametrize("word", ["wandb.project=a/b", "wandb.tags=['']"])
def test_a_name_that_wandb_would_refuse_is_refused_before_the_run(train, tmp_path, word):
    with pytest.raises(runner.RunnerError, match=word.partition("=")[0]):
        train(word)
    assert not list(tmp_path.glob("run*"))
