import numpy as np
import pytest

import runner
from runner.cli.export import main
from runner.errors import InputError
from tests.agents.formats.running import run_export


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Masked actions, a recurrent state and a measured scaling."""
    words = "env=connect4 policy=mingru policy.hidden_size=16 policy.scaling.kind=running threads=1"
    quick = "total_steps=1 env.num_envs=32 algo.minibatch_size=256 eval.episodes=0 log.curve=false"
    folder = tmp_path_factory.mktemp("export") / "my rün"
    return runner.train(*f"{words} {quick} device=cpu".split(), f"hydra.run.dir={folder}").run_dir


@pytest.mark.parametrize(("words", "name"), [([], "policy.onnx"), (["--format", "c"], "policy.c")])
def test_an_export_plays_whole_episodes_as_the_agent_does(run, capfd, words, name):
    pytest.importorskip("onnxscript" if name.endswith("onnx") else "torch")
    assert main([str(run), *words]) == 0
    out, error = capfd.readouterr()
    assert (f"wrote {run / name}" in out, error) == (True, "")
    assert b"greedy.py" not in (run / name).read_bytes()
    exported, agent, envs = run_export(run / name), runner.load(run), runner.make_vec("connect4", 6)
    (observations, info), episodes = envs.reset(), np.zeros(6)
    state = np.zeros((6, exported.state_size), np.float32)
    while episodes.min() < 4:
        inputs = {"observation": observations, "mask": info["action_mask"]}
        actions = exported(inputs, state).ravel()
        assert (actions == agent.act(observations, greedy=True, mask=info["action_mask"])).all()
        observations, _, terminated, truncated, info = envs.step(actions)
        agent.reset(ended := terminated | truncated)
        state[ended] = 0
        episodes += ended


def test_a_file_is_replaced_only_when_that_is_asked_for(run, tmp_path):
    (path := tmp_path / "mine.c").write_text("mine")
    with pytest.raises(InputError, match="Replace it with --force"):
        runner.export(run, path)
    assert path.read_text() == "mine"
    assert runner.export(run, path, force=True, name="pilot") == path
    assert "void pilot_act(" in path.read_text()
    assert [*tmp_path.iterdir()] == [path]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--format onx", "Did you mean 'onnx'"),
        ("-o x.pt", "must end in .onnx or .pt2 or .c"),
        ("-o x.c --format torch", "must end in .pt2"),
        ("-o x.pt2 --name pilot", "--name is for the names in a C file"),
        ("-o new/x.c --name 1", "a letter first"),
        ("-o x.onnx", "pip install onnx onnxscript"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(run, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("runner.storage.output_file.find_spec", lambda name: None)
    with pytest.raises(InputError, match=message):
        main([str(run), *words.split()])
    assert not [*tmp_path.iterdir()]
