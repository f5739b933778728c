import re
import shutil
import subprocess

import matplotlib
import pytest

from runner.analysis.experiment import write_experiment_report
from runner.analysis.figures import figures, paper_style
from runner.analysis.findings import gather
from runner.analysis.latex import as_latex, escaped
from runner.notices import Notices
from tests.analysis.folders import write_experiment
from tests.analysis.html_text import Parsed

LABELS = ["lr_50%", "$x$", "a&b", r"_[#1] \bad{~^<b>", "λ=0.9"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    scores = {arm: {"$e_1$": [n + 1, n + 2, n + 4, 9]} for n, arm in enumerate(LABELS)}
    scores["a&b"]["$e_1$"][0] = "diverged"
    folder = write_experiment(tmp_path_factory.mktemp("e"), scores, {"threshold": 3})
    for path in folder.rglob("metrics.jsonl"):
        path.write_text(path.read_text().replace("loss", "episode_success"))
    (folder / "report.tex").write_text("an earlier report")
    with matplotlib.rc_context({"text.usetex": True}):  # as in many a researcher's matplotlibrc
        paths = write_experiment_report(folder, pytest.fail)
    return {path.suffix: path for path in paths}


def test_the_pdf_has_four_vector_pages_at_column_width_with_embedded_fonts(written):
    content = written[".pdf"].read_bytes()
    assert re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", content) == [b"234"] * 4
    assert b"/FontFile2" in content
    assert not re.search(rb"/Subtype /(Type3|Image)", content)


def test_the_page_shows_the_comparison_and_every_metric_of_the_episodes(written):
    html = written[".html"].read_text("utf-8")
    page = Parsed(html.partition("<details>")[0])
    assert {*LABELS, "Performance profiles", "episode_success", "algo.variant"} < {*page.texts}
    assert page.texts.count("a&b (1\xa0diverged)") >= 3  # in the figures
    assert "b" not in page.tags


def test_the_table_has_each_arms_numbers(written):
    tex = written[".tex"].read_text("utf-8")
    assert r"{} & lr\_50\% & \$x\$ & a\&b \\" in tex
    assert re.search(r"\{\\\$e\\_1\\\$\} & 3\.00 .* & 4\.00 .* & 5\.00 ", tex)
    assert r"{Runs diverged} & 0 & 0 & 1 \\" in tex


@pytest.mark.parametrize(
    ("label", "latex"),
    [(r"\input{x}", r"\textbackslash{}input\{x\}"), ("a\n\nb--c", "a b-{}-c"), ("λ", r"$\lambda$")],
)
def test_a_label_is_never_latex_code(label, latex):
    assert escaped(label) == latex


def test_a_line_break_in_a_label_does_not_end_a_comment(tmp_path):
    write_experiment(tmp_path, {"a": {"x": [1]}, "b\n\\bad": {"x": [2]}})
    tex = as_latex(gather([tmp_path], Notices()).comparisons, pytest.fail)
    assert all(line.startswith("%") for line in tex.splitlines() if "\\bad" in line)


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_latex_compiles_the_files_and_the_labels_stay_text(written):
    def run(*words):
        folder = written[".tex"].parent
        return subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout.decode()

    written[".tex"].with_name("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\noindent\includegraphics[page=2,width=\linewidth]{report.pdf}\input{report.tex}"
        r"\end{document}"
    )
    assert "Overfull" not in run("pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex")
    assert all(label in run("pdftotext", "-l", "1", "report.pdf", "-") for label in LABELS)
    tables = run("pdftotext", "-f", "2", "paper.pdf", "-")
    assert all(label in tables for label in ("50%", "a&b", r"\bad{"))


@pytest.mark.parametrize("result", ["crashed", "missing"])
def test_an_experiment_without_any_score_still_has_figures_and_a_table(tmp_path, result):
    write_experiment(tmp_path, {arm: {"x": [result]} for arm in "ab"})
    (comparison,) = gather([tmp_path], Notices()).comparisons
    with paper_style(pytest.fail):
        said = {t.get_text() for _, f in figures(comparison, 3.25) for t in f.axes[0].texts}
    assert said == {"no scores", "nothing logged"}
    assert re.search(r"Runs (failed|not started)\} & 1 & 1", as_latex([comparison], pytest.fail))
