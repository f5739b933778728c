import csv

import pytest
import yaml

from runner.cli.main import main
from tests.analysis import browser
from tests.analysis.folders import write_run, write_sweep
from tests.analysis.html_text import Parsed

ATTACK = "</td><script>console.error('ran')</script><img src=x.png>"


def test_seeds_are_grouped_within_an_env_and_the_best_group_comes_first(tmp_path, report):
    for seed, score in enumerate([1, 2, 4, 100]):
        write_run(tmp_path / f"all/a{seed}", score, seed=seed, gamma=0.9)
    write_run(tmp_path / "all/failed", 500, seed=9, gamma=0.9, status="failed")
    write_run(tmp_path / "all/b", 5)
    write_run(tmp_path / "all/c", 7, env="snake")
    groups = report("json", "all")["groups"]
    assert [(g["env"], g["label"], g["score"], len(g["runs"])) for g in groups] == [
        ("pong", "algo.gamma=0.99", 5, 1),
        ("pong", "algo.gamma=0.9", 3, 5),
        ("snake", "ppo", 7, 1),
    ]
    assert groups[0]["interval"] is None
    assert 1 <= groups[1]["interval"][0] < 3 < groups[1]["interval"][1] <= 100


@pytest.mark.parametrize(
    ("better", "order"), [("higher", ["big", "few"]), ("lower", ["few", "big"])]
)
def test_the_table_of_runs_starts_with_the_best(tmp_path, report, better, order):
    write_run(tmp_path / "all/big", 9, seed=1)
    write_run(tmp_path / "all/few", 2, seed=2)
    texts = Parsed(report("html", "all", "--better", better)).texts
    assert [text[-3:] for text in texts if text[-3:] in order][-2:] == order


def test_values_that_round_alike_still_get_labels_of_their_own(tmp_path, report):
    write_run(tmp_path / "all/a", 2, gamma=0.99991)
    write_run(tmp_path / "all/b", 1, gamma=0.99992)
    labels = [group["label"] for group in report("json", "all")["groups"]]
    assert labels == ["algo.gamma=0.99991", "algo.gamma=0.99992"]


def test_a_run_that_is_given_twice_counts_once_and_a_copy_is_pointed_out(tmp_path, report):
    write_run(tmp_path / "all/a")
    assert len(report("json", "all", "all/a", "all/../all")["runs"]) == 1
    write_run(tmp_path / "all/copy")
    assert "a seed comes twice" in report("json", "all")["notes"][0]


def test_real_runs_of_different_algorithms_show_their_metrics_and_recipes(tmp_path, train, report):
    words = ("total_steps=6000", "threads=1", "eval.episodes=4")
    results = [train(*words, f"algo={algo}") for algo in ("ppo", "dqn")]
    found = report("json", tmp_path)
    assert [run["score"] for run in found["runs"]] == [result.eval_return for result in results]
    listed = {d["key"]: [*d["values"].values()] for d in found["comparisons"][0]["differences"]}
    assert listed["recipe"] == [result.summary["recipe"] for result in results]
    ppo, dqn = (yaml.safe_load((r.run_dir / "config.yaml").read_text())["algo"] for r in results)
    assert listed["algo.minibatch_size"] == [str(ppo["minibatch_size"]), str(dqn["minibatch_size"])]
    assert {key.split(".")[1] for key in listed if key.startswith("algo.")} == {
        key for key in ppo | dqn if ppo.get(key, ...) != dqn.get(key, ...)
    }
    assert {"algo=ppo", "algo=dqn", "kl", "q_value"} < {*Parsed(report("html", tmp_path)).texts}


def test_unfinished_and_damaged_runs_are_shown_as_far_as_they_go(tmp_path, report):
    with (write_run(tmp_path / "all/killed", status=None) / "metrics.jsonl").open("a") as file:
        file.write('nonsense\n{"step": 500, "seco')
    (write_run(tmp_path / "all/new", status=None, env="snake") / "metrics.jsonl").unlink()
    (write_run(tmp_path / "all/future") / "config.yaml").write_text("# format_version: 99\na: 1")
    found = report("json", "all")
    assert [(r["name"], r["status"], r["steps"], r["score"]) for r in found["runs"]] == [
        ("new", "unfinished", None, None),
        ("killed", "unfinished", 400, None),
    ]
    assert "are skipped: 1" in found["notes"][0]
    assert "format version 99" in found["notes"][1]
    assert "stroke-dasharray" in report("html", "all")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\t=1", '=a,"b"\nc'])
def test_text_in_the_csv_is_never_a_formula(tmp_path, report, text):
    write_run(tmp_path / "all/=a", -3, error=text, kind=text)
    write_run(tmp_path / "all/b", kind="plain")
    rows = {row["name"]: row for row in csv.DictReader(report("csv", "all").splitlines(True))}
    assert list(rows["b"]) == ["name", "status", "score", "steps", "seconds", "note", "algo.kind"]
    assert [rows["'=a"][key] for key in ("note", "algo.kind", "score")] == [f"'{text}"] * 2 + ["-3"]


def test_a_sweeps_importance_finds_the_parameter_that_matters(tmp_path, report):
    trials = write_sweep(tmp_path / "sweep", 60)
    (sweep,) = report("json", "sweep")["sweeps"]
    assert sweep["importance"]["algo.learning_rate"] > 0.6
    assert sum(sweep["importance"].values()) == pytest.approx(1)
    finished = [trial for trial in trials if trial["state"] == "finished"]
    assert sweep["front"][0] == min(finished, key=lambda trial: trial["seconds"])["number"]
    assert sweep["front"][-1] == max(finished, key=lambda trial: trial["score"])["number"]
    rows = list(csv.DictReader(report("csv", "sweep").splitlines()))
    assert [float(row["algo.gamma"]) for row in rows] == [t["params"]["algo.gamma"] for t in trials]


def test_a_parameter_with_few_values_does_not_seem_to_matter_for_that(tmp_path, report):
    widths = {22: 128, 20: 128, 3: 512, 9: 512}
    space = {
        "rate": {"distribution": "uniform", "low": 0, "high": 23},
        "width": {"distribution": "power_of_two", "low": 128, "high": 512},
    }
    trials = [
        {
            "number": n,
            "state": "finished",
            "score": n,
            "params": {"rate": n, "width": widths.get(n, 256)},
        }
        for n in range(24)
    ]
    write_sweep(tmp_path / "sweep", 0, space=space, trials=trials)
    assert report("json", "sweep")["sweeps"][0]["importance"]["rate"] > 0.7


def test_in_a_search_for_time_the_penalty_of_a_miss_is_never_shown_as_a_time(tmp_path, report):
    trials = [
        {"number": n, "state": "finished", "params": {}, "score": s, "seconds": 2, "value": value}
        for n, (s, value) in enumerate([(3, 987), (9, 2)])
    ]
    write_sweep(tmp_path / "sweep", 0, objective="time", target=5, trials=trials, best=1)
    page = report("html", "sweep")
    assert "1 reached the target" in page
    assert "987" not in Parsed(page).texts


def test_a_sweep_without_a_finished_trial_has_a_page(tmp_path, report):
    trial = {"number": 0, "state": "running", "params": {"algo.gamma": 0.9}}
    write_sweep(tmp_path / "sweep", 0, status="running", trials=[trial], finalists=[], best=None)
    assert "1 trial: 1 running" in report("html", "sweep")


def test_500_trials_make_a_small_page_in_which_text_stays_text(tmp_path, report):
    write_sweep(tmp_path / "sweep", 500, reason=ATTACK, name=ATTACK)
    page = Parsed(html := report("html", "sweep"))
    assert len(html) < 400_000
    assert (page.texts.count("finished"), page.texts.count(ATTACK)) == (450, 50)
    assert page.tags.count("script") == 1
    assert "img" not in page.tags


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["empty"], "holds no run"),
        (["run/config.yaml"], "is not a folder"),
        (["run", "--format", "jsn"], "Did you mean 'json'?"),
        (["run", "-o", "a.png"], "must end in .html or .csv or .json or .pdf or .tex"),
        (["run", "-o", "a.csv", "--format", "json"], "must end in .json"),
        (["sweep"], "sweep.json: trials.0.number"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, capsys, words, message):
    (tmp_path / "empty").mkdir()
    write_run(tmp_path / "run")
    write_sweep(tmp_path / "sweep", 0, trials=[{"number": "x"}])
    before = {*tmp_path.rglob("*")}
    assert main(["report", *words]) == 2
    assert message in capsys.readouterr().err
    assert {*tmp_path.rglob("*")} == before


def test_a_report_replaces_no_file_unasked(tmp_path, capsys):
    (path := write_run(tmp_path / "run") / "report.csv").write_text("mine")
    assert main(["report", "run", "--format", "csv"]) == 2
    assert "--force" in capsys.readouterr().err
    assert path.read_text() == "mine"
    assert main(["report", "run", "--format", "csv", "--force"]) == 0
    assert path.read_text().startswith("name,status")


@pytest.mark.slow
@pytest.mark.skipif(not browser.PROGRAM, reason="needs Chromium, on Linux or macOS")
def test_in_a_browser_the_page_sorts_and_fits_with_no_error_and_no_request(tmp_path, report):
    for name, score in {"a": 9, "b": -20, "c": 12345.6, "d": 10}.items():
        write_run(tmp_path / "all" / name, score, kind=ATTACK + name)
    write_run(tmp_path / "all/e", status="failed", error=ATTACK)
    write_sweep(tmp_path / "all/sweep", 20, reason=ATTACK, name=ATTACK)
    report("html", "all")
    table = "[...document.querySelectorAll('table')].at(-1)"
    by_score = f"""{table}.querySelectorAll('button')[2].click();
        [...{table}.tBodies[0].rows].map(row => row.cells[0].textContent).join('')"""
    with browser.chromium(tmp_path / "profile") as page:
        for width in (1280, 360):
            page.open(path := tmp_path / "out.html", width)
            assert [page.value(by_score), page.value(by_score)] == ["badce", "cdabe"]
            assert page.value("document.documentElement.scrollWidth") <= width
            assert page.value("document.querySelector('svg').getBBox().width") > 100
            requests = page.seen("Network.requestWillBeSent")
            assert [each["request"]["url"] for each in requests] == [path.as_uri()]
            said = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
            assert page.seen(*said) == []
