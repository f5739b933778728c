import json
import subprocess
import sys
from pathlib import Path

import pytest

import runner
from runner.analysis.many_configs import read_config
from runner.config import yaml_file
from runner.config.saved import saved_config
from runner.storage.run_folder import config_text
from tests.analysis.folders import write_experiment, write_run, write_sweep

RELEASED = Path(__file__).parents[1] / "releases/b8868d1/stored/runs"


def test_the_runs_of_the_release_are_read_whole():
    found = runner.read(RELEASED)
    assert sorted(found.runs["run"]) == sorted(path.name for path in RELEASED.iterdir())
    for row in found.runs.to_dict("records"):
        folder = Path(row["folder"])
        summary, config = json.loads((folder / "summary.json").read_text()), read_config(folder)[0]
        assert config == saved_config(folder / "config.yaml")
        assert (row["status"], row["steps"]) == (summary["status"], summary["steps"])
        assert (row["seed"], row["algo.gamma"]) == (config["seed"], config["algo"]["gamma"])
        assert summary["eval_return"] in (None, row["eval_return"])
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        curve = found.curves[found.curves["run"] == row["run"]].to_dict("records")
        for line, record in zip(map(json.loads, lines), curve, strict=True):
            assert line | {"seed": row["seed"]} == {key: record[key] for key in (*line, "seed")}


def test_an_experiment_gives_its_labels_and_keeps_the_runs_that_have_no_folder(tmp_path):
    write_experiment(tmp_path, {"a": {"x": [4, "crashed"]}, "b": {"x": [8, "missing"]}})
    found = runner.read(str(tmp_path))
    assert found.runs[["arm", "seed", "status"]].to_numpy().tolist() == [
        ["a", 0, "finished"],
        ["a", 1, "failed"],
        ["b", 0, "finished"],
        ["b", 1, "not started"],
    ]
    assert found.runs["eval_return"].mean() == 6
    assert found.curves.groupby("arm")["episode_return"].max().to_dict() == {"a": 4, "b": 8}


def test_a_sweeps_trials_and_a_run_without_records_are_read(tmp_path):
    write_sweep(tmp_path / "sweep", 1)
    (write_run(tmp_path / "new", status=None) / "metrics.jsonl").unlink()
    assert list(runner.read("sweep", "new").runs["run"]) == ["sweep/trials/0", "new"]
    assert list(runner.read("new").curves) == ["run", "arm", "env", "seed", "step", "seconds"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [((), "needs a folder"), (("nowhere",), "does not exist"), ((["a"],), "takes folders")],
)
def test_bad_paths_are_refused(paths, message):
    with pytest.raises(runner.RunnerError, match=message):
        runner.read(*paths)


def test_without_pandas_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(runner.RunnerError, match="pip install pandas"):
        runner.read(RELEASED)


def test_reading_imports_nothing_heavy():
    code = "import runner, sys; runner.read(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, RELEASED], capture_output=True, check=True)
    assert not {b"torch", b"matplotlib", b"hydra"} & {*done.stdout.split()}


def test_a_further_seed_costs_one_line_of_yaml(tmp_path, monkeypatch):
    folders, texts = [write_run(tmp_path / f"{n}/run", seed=7000 + n) for n in range(2)], []
    read_config(folders[0])
    loader = yaml_file._Loader
    monkeypatch.setattr(yaml_file, "_Loader", lambda t, saved: texts.append(t) or loader(t, saved))
    read_config(folders[1])
    assert texts == ["# format_version: 1\nseed: 7001\n"]


AWKWARD = {
    "a": {"long": [0.123456] * 40, "text": "one\ntwo: 2\n\n  three " * 9, "number": "1e3", "e": {}},
    "b": {1: {"on": None, "None": "None"}, "two words": {"x": [{"y": 1}]}, "star": "a *b &c"},
}


@pytest.mark.parametrize(
    "text",
    [
        config_text(AWKWARD).decode(),
        config_text({"a": AWKWARD["a"]}, "recipe: mine").decode(),
        "a:\n    b: 1e-3  # edited\n# why\n    c:\n    - 1\n    - 2\n\nd: |\n  e: 1\n  f: 2\n",
        "a: &x\n  b: 1\nc:\n  <<: *x\n",
        "on:\n  1: 2\na: 'one\nb: two'\nc: [1,\nd]\n",
        "a:\n  b: 1\n  b: 2\n",
        "a:\n    b: 1\n  c: 2\n",
        "a:\n  b: 1\n'c': 2\n",
        "a: 1\n---\nb: 2\n",
        "a: 1\n...\nb: 2\n",
    ],
)
def test_reading_a_config_in_parts_equals_reading_it_whole(tmp_path, text):
    def outcome(read):
        try:
            return read()
        except runner.RunnerError as error:
            return str(error)

    (path := tmp_path / "config.yaml").write_text("# format_version: 1\n" + text)
    assert outcome(lambda: read_config(tmp_path)[0]) == outcome(lambda: saved_config(path))


def test_only_finite_numbers_of_a_record_are_kept(tmp_path):
    odd = ["NaN", "-Infinity", "1e999", "true", "null", '"3"', "[3]"]
    lines = [f'{{"step": 1, "seconds": 2.5, "odd": {value}}}\n' for value in odd]
    (write_run(tmp_path / "run") / "metrics.jsonl").write_text("".join(lines))
    assert runner.read("run").curves.iloc[:, 4:].to_numpy().tolist() == [[1, 2.5]] * len(odd)
