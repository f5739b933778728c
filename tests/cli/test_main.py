import json
import os
import subprocess
import sys

import pytest
import yaml

from runner.cli.main import main
from tests.processes import PYTHONPATH, break_stdout, started

QUICK = ["env=probe", "device=cpu", "total_steps=1", "log.curve=false"]
ENVIRONMENT = os.environ | {"PYTHONPATH": PYTHONPATH}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    return subprocess.run(
        [sys.executable, *words], env=ENVIRONMENT, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo.gama=0.9", "unknown key 'algo.gama'. Did you mean 'algo.gamma'?"),
        ("learning_rate=0.1", "Did you mean 'algo.learning_rate'?"),
        ("algo.lr=0.1", "Did you mean 'algo.learning_rate'?"),
        ("recipe=starting", "Did you mean 'breakout/starting'?"),
        ("inference_device=gpus", "unknown inference_device 'gpus'. Did you mean 'gpu'?"),
        ("inference_device=cuda:99", "inference_device=cuda:99 does not work here"),
        ("precision=fp16", "It takes one of float32, tf32, bf16"),
        ("hydra.run.dir=", "hydra.run.dir is empty"),
        ("wandb.tags=[0.10]", "in quotes"),
        ("policy.scaling.offset.x=1", "policy.scaling.offset.x"),
        ("-m seed=range(3,1)", "no job"),
        ("env=gym env.id=CartPole-v1 typo=1", "unknown key 'typo'"),
        ("env=gym env.id=CartPole-v1 +typo=1", "unknown key 'typo'"),
        ("recipe=glob(*)", "Add -m"),
        ("evn=breakout", "Did you mean 'env'?"),
        ("+algo.gama=0.9", "Did you mean 'algo.gamma'?"),
        ("~algo.gamma", "the config has no algo.gamma"),
        ("env=brekout", "unknown env 'brekout'. Did you mean 'breakout'?"),
        ("env.name=tennis", "unknown env 'tennis'"),
        ("algo=dpo", "Choose from: custom, dqn, fqi, ppo"),
        ("recipe=breakout/startin", "Did you mean 'breakout/starting'?"),
        ("wandb=ofline", "Did you mean 'offline'?"),
        ("device=cuda:99", "device=cuda:99 does not work here"),
        ("device=cuda:x", "unknown device 'cuda:x'"),
        ("backend=fast", "It takes one of auto, torch, fused"),
        ("seed=abc", "seed=abc is not allowed. It takes an integer"),
        ("algo.gamma=1.5", "It takes a number from 0 up to 1"),
        ("total_steps=nan", "total_steps=nan is not allowed"),
        ("policy.hidden_size=0.5", "an integer from 1"),
        ("eval=5", "eval holds keys"),
        ("algo.gamma=0,99", "Add -m"),
        ("algo.gamma=${nowhere}", "nowhere"),
        ("algo.gamma=${algo.gamma}", "algo.gamma"),
        ("seed=???", "seed"),
        ("seed=1 oops", "cannot read 'oops'"),
        ("algo._target_=os.system", "has no such algo class"),
        ("algo._target_=pathlib.Path", "has no method update"),
        ("policy._target_=nowhere.Net", "cannot import policy._target_=nowhere.Net"),
        ("policy._target_=pathlib.Path", "must be a torch.nn.Module"),
        ("policy=cnn", "for the env breakout, policy=cnn needs"),
        ("env=probe env.pixels=4 policy=cnn", "does not fit policy.convolutions"),
        ("policy=lstm algo.minibatch_size=8", "needs whole segments of algo.horizon=32"),
        ("env=probe env.continuous=1 env.banned=1", "a mask only for choices"),
        ("env.max_step=5", "Did you mean 'env.max_steps'?"),
        ("env.id=CartPole-v1", "Add env=gym"),
        ("env=gym", "env=gym needs env.id"),
        ("env=cpp", "env=cpp needs env.source"),
        ("env=cpp env.source=nowhere.hpp", "is not a file"),
        ("env=gym env.id=Cartpole-v1", "Did you mean 'CartPole-v1'?"),
        ("env=gym env.id=nowhere:Env-v0", "cannot import nowhere"),
        ("env=gym env.id=CartPole-v1 env.kwargs.wind=1", "unexpected keyword argument 'wind'"),
        ("env=gym env.id=CartPole-v1 env.wrappers=[Timelimit]", "Did you mean 'TimeLimit'?"),
        ("env=gym env.id=CartPole-v1 env.wrappers=[NormalizeObservation]", "scaling.kind=running"),
        ("env=pettingzoo env.id=sisl/pursuit", "unknown env.id 'sisl/pursuit'"),
        ("--config-dir nowhere", "the config folder nowhere does not exist"),
        ("hydra.searchpath=[here]", "Use --config-dir"),
        ("new-env 2fast", "with a letter first"),
        ("check-env --steps 0", "--steps takes whole numbers"),
        ("bench matrx", "Did you mean 'matrix'?"),
        ("bench matrix --only brekout", "Did you mean 'breakout'?"),
        ("env.num_envs=4 algo.minibatch_size=512", "is larger than the batch"),
        ("policy.scaling.repeats=null", "do not cover the env's 118 features"),
        ("env.num_envs=1e9", "GB of memory"),
        ("policy.hidden_size=1e7", "GB of memory"),
        ("--multi", "Did you mean '--multirun'?"),
        ("evl", "unknown command 'evl'. Did you mean 'eval'?"),
        ("eval.interval=1000 eval.episodes=0", "eval.interval needs eval.episodes"),
        ("-m seed=1,2 init_from=nowhere", "init_from: nowhere does not exist"),
        ("resume", "required: RUN"),
        ("eval", "required: RUN"),
        ("eval nowhere", "nowhere does not exist"),
        ("-m algo.gamma=0.9,1.1", "algo.gamma=1.1 is not allowed"),
        ("-m env=breakout,brekout", "Did you mean 'breakout'?"),
        ("-m algo.gamma=interval(0,1)", "does not support"),
        ("-m seed=1,2 hydra.run.dir=here", "hydra.sweep.dir"),
        ("-m seed=1,2 hydra.sweep.subdir=same", "two jobs one folder"),
        ("hydra.sweep.dir=here", "hydra.run.dir"),
        ("bench --only sped", "Did you mean 'speed'?"),
        ("bench --threads 0", "--threads takes whole numbers"),
        ("bench threads=2", "Use --threads"),
        ("bench algo.gamma=2", "algo.gamma=2 is not allowed"),
    ],
)
def test_bad_input_gets_a_short_message_before_any_work(tmp_path, capsys, words, message):
    assert main(words.split()) == 2
    out, error = capsys.readouterr()
    assert out == ""
    assert message in error.splitlines()[-1]
    assert error.splitlines()[-1].startswith("error: ")
    assert len(error) < 400
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("words", [["hydra.run.dir={}"], ["-m", "seed=1,2", "hydra.sweep.dir={}"]])
def test_a_folder_that_is_taken_or_cannot_be_written_is_refused(tmp_path, capsys, words):
    def run(folder):
        return main([*QUICK, *(word.format(folder) for word in words)])

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    assert run("taken") == 0
    (tmp_path / "file").touch()
    before = files()
    assert run("taken") == 2
    assert "taken already holds a run" in capsys.readouterr().err
    assert run("file/below") == 2
    assert "cannot write to" in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize("name", ["two words", "café (2)", "it's", "2026_01_05", "0.10", "a,b"])
def test_a_folders_name_stays_text(tmp_path, name):
    assert main([*QUICK, f"hydra.run.dir={name}"]) == 0
    assert (tmp_path / name / "summary.json").exists()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert main([*QUICK, "hydra.run.dir=~/run"]) == main(["eval", "~/run/checkpoints"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_multirun_takes_a_glob(tmp_path):
    assert main(["-m", *QUICK[1:], "env=glob(pr*)", "hydra.sweep.dir=sweep"]) == 0
    assert "name: probe" in (tmp_path / "sweep/0/config.yaml").read_text()


def test_doctor_shows_the_machine_and_what_auto_chooses(capsys):
    assert main(["doctor"]) == 0
    labels = [line[:17].strip() for line in capsys.readouterr().out.splitlines()]
    assert {"packages", "instruction set", "usable", "cpu", "auto chooses"} < set(labels)


@pytest.mark.slow
def test_doctors_checks_pass(capsys):
    assert main(["doctor", "--check"]) == 0
    assert capsys.readouterr().out.count("\nok ") >= 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and pipes")
@pytest.mark.parametrize("console", ["plain", "live"])
def test_a_closed_pipe_costs_no_checkpoint(tmp_path, console):
    words = [*QUICK, "total_steps=1e4", "hydra.run.dir=run", f"log.console={console}"]
    with started(tmp_path, words, break_stdout) as running:
        assert running.status() == 0, running.output
    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "finished"
    assert list(tmp_path.glob("run/checkpoints/step_*.safetensors"))


def test_two_runs_get_a_folder_each(tmp_path):
    assert main(QUICK) == main(QUICK) == 0
    assert len(list(tmp_path.glob("outputs/*/*/summary.json"))) == 2


def test_a_multiruns_job_equals_the_same_run_alone(tmp_path):
    def weights(folder):
        return json.loads((tmp_path / folder / "summary.json").read_text())["weights_sha256"]

    assert main(["-m", *QUICK, "seed=1,2", "hydra.sweep.dir=sweep"]) == 0
    assert main([*QUICK, "seed=2", "hydra.run.dir=alone"]) == 0
    assert weights("sweep/0") != weights("sweep/1") == weights("alone")


def test_eval_repeats_the_runs_score_and_takes_changes(tmp_path, capsys):
    def score(*words):
        capsys.readouterr()
        assert main(["eval", "run", "--json", "device=cpu", *words]) == 0
        return json.loads(capsys.readouterr().out)

    main([*QUICK, "hydra.run.dir=run"])
    assert score() == json.loads((tmp_path / "run/summary.json").read_text())["eval"]
    changed = score("eval.episodes=1e1", "env.prize=0", "env.step_reward=2")
    assert (changed["episodes"], changed["mean"]) == (10, 2)
    assert main(["eval", "run", "algo.gamma=0.5"]) == 2
    assert main(["eval", "run", "env.actions=3"]) == 2


def test_cfg_shows_the_config_and_trains_nothing(tmp_path, capsys):
    assert main(["--cfg", "job", "seed=4.5"]) == 0
    assert yaml.safe_load(out := capsys.readouterr().out)["seed"] == 4
    assert out.startswith("# recipe: breakout/ppo\n")
    assert list(tmp_path.iterdir()) == []


def test_a_multirun_records_floats_as_integers(tmp_path, capsys):
    assert main(["-m", *QUICK, "policy.num_layers=2.11327,3.0", "total_steps=1e4"]) == 0
    configs = [yaml.safe_load(path.read_text()) for path in sorted(tmp_path.rglob("config.yaml"))]
    recorded = [(config["policy"]["num_layers"], config["total_steps"]) for config in configs]
    assert repr(recorded) == "[(2, 10000), (3, 10000)]"
    summaries = [json.loads(path.read_text()) for path in sorted(tmp_path.rglob("summary.json"))]
    assert summaries[1]["parameters"] - summaries[0]["parameters"] == 33 * 32
    assert capsys.readouterr().err.count("policy.num_layers=2.11327 is 2") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("words", "status"), [("--help", 0), ("env=pong algo.gama=1", 2)])
def test_help_and_an_unknown_key_do_not_wait_for_torch(words, status):
    done = command("-X", "importtime", "-m", "runner", *words.split())
    assert done.returncode == status
    assert " torch\n" not in done.stderr
    assert "Traceback" not in done.stderr
    assert status or "breakout, cartpole" in done.stdout
