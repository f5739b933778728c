"""A user's own C++ env."""

import shutil
from pathlib import Path

import pytest

import runner
from runner.cli.main import main
from runner.envs.headers import TEMPLATE
from runner.errors import EnvError, InputError

ENVS = Path(__file__).parents[2] / "native" / "envs"
pytestmark = pytest.mark.slow


def edited(folder, old, new, source=TEMPLATE):
    text = source.read_text()
    assert old in text
    (folder / "mine.hpp").write_text(text.replace(old, new))
    return "env=cpp", f"env.source={folder / 'mine.hpp'}"


def test_a_new_env_passes_its_check_and_trains_on_the_fused_path(
    train, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert (main(["new-env", "my envs/steer"]), main(["new-env", "my envs/steer"])) == (0, 2)
    words = ["env=cpp", "env.source=my envs/steer.hpp", "env.speed=0.2"]
    assert main(["check-env", *words]) == 0
    result = train(*words, "total_steps=500000")
    assert (result.summary["backend"], result.eval_return > 0.85) == ("fused", True)

    monkeypatch.chdir(tmp_path.parent)
    assert runner.evaluate(result, allow_import=True).mean == result.eval_return
    with pytest.raises(InputError, match="allow_import"):
        runner.evaluate(result)
    with (tmp_path / "my envs" / "steer.hpp").open("a") as header:
        header.write("// an edit\n")
    runner.evaluate(result, "eval.episodes=1", allow_import=True)
    assert "is not the header that the run was trained with" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "my envs")
    assert runner.load(result).act([0, 0, 1, 0], greedy=True) == 1


def test_a_copy_of_breakout_trains_to_the_same_weights(train, tmp_path):
    copy = shutil.copy(ENVS / "breakout.hpp", tmp_path)
    same = ("recipe=breakout/ppo", "total_steps=100000", "eval.episodes=0")
    ours, theirs = train("env=breakout", *same), train("env=cpp", f"env.source={copy}", *same)
    assert ours.summary["weights_sha256"] == theirs.summary["weights_sha256"]


def test_a_header_is_compiled_again_only_when_it_or_its_includes_change(tmp_path, capsys):
    edited(tmp_path, "out[3] = goal_y;", 'out[3] =\n#include "value.inc"\n;')

    def last_feature(value):
        (tmp_path / "value.inc").write_text(value)
        feature = runner.make_vec(tmp_path / "mine.hpp").reset()[0][0, 3]
        return feature, "compiling" in capsys.readouterr().err

    assert [*map(last_feature, ("0.5", "0.25", "0.5"))] == [(0.5, True), (0.25, True), (0.5, False)]


@pytest.mark.parametrize("setting", ["", ".masked = false,"])
def test_a_mask_that_the_spec_forgot_gets_a_warning(train, tmp_path, capsys, setting):
    words = edited(tmp_path, ".choices = {4},", ".choices = {4}," + setting)
    header, mask = (
        tmp_path / "mine.hpp",
        "void mask(const Params&, bool*) const {}",
    )  # none is legal
    header.write_text(header.read_text().replace("// Optional.", mask))
    notes = train(*words, "total_steps=1", "eval.episodes=0").summary["notices"]
    capsys.readouterr()
    assert main(["check-env", *words, "--steps", "101"]) == 0
    for said in (" ".join(notes), capsys.readouterr().err):
        assert ("has a mask()" in said and "`masked`" in said) == (not setting)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("out[0] = x;", "out[0] = z;", r"(?s)mine.hpp:\d+:.*out\[0\] = z"),
        ("using Env = MyEnv;", "", "using Env = YourStruct"),
        ("int action,", "const float* action_, int action,", "needs a step"),
        (".max_steps = params.max_steps,", "", "a max_steps of 1 or more"),
        ('field("speed"', 'field("num_envs"', "a parameter named num_envs"),
    ],
)
def test_a_header_that_is_wrong_is_refused_with_the_reason(train, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        train(*edited(tmp_path, old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("out[2] = goal_x;", "out[2] = sqrtf(x + 0.95f);", r"mine, observation\[2\] is nan"),
        ("-0.01f", "logf(x + 1)", "mine, a reward is -inf"),
    ],
)
def test_a_value_that_is_not_finite_ends_the_run(train, tmp_path, backend, old, new, message):
    with pytest.raises((EnvError, InputError), match=message):
        train(*edited(tmp_path, old, new), f"backend={backend}", "policy.scaling.kind=none")


def test_without_a_compiler_it_says_what_is_needed(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"needs a C\+\+20 compiler"):
        runner.make_vec(TEMPLATE)


def test_check_env_finds_a_feature_that_is_never_written(tmp_path, capsys):
    assert main(["check-env", *edited(tmp_path, "out[3] = goal_y;", "")]) == 1
    assert "observation[3] is nan" in capsys.readouterr().out
