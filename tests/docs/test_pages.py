import re
from dataclasses import asdict

import pytest

from runner.search.settings import Settings
from scripts import config_reference as reference
from tests.docs.pages import PAGES, ROOT, anchors, prose, spans

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page.read_text("utf-8")))
    for path, _, anchor in (t.partition("#") for t in targets if "://" not in t):
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_config_reference_is_up_to_date():
    written = reference.PAGE.read_text("utf-8")
    assert written == reference.page(), f"the page is stale: run `{reference.COMMAND}`"


def test_a_keys_description_is_the_comment_beside_it():
    text = "a: '#'\nb:\n  c: [1]  # one,\n    # and two\n  # why d is so\n  d: {}  # three\n"
    assert reference.comments_in(text) == {"b.c": "one, and two", "b.d": "three"}
    with pytest.raises(SystemExit, match=r"algo\.new has no meaning.*sac\.yaml"):
        reference.meaning("algo.new", reference.comment_files("algo", "sac"))


def test_the_sweeps_page_explains_exactly_the_keys_that_exist():
    table = (ROOT / "docs" / "sweeps.md").read_text("utf-8").split("\n## Keys")[1]
    cells = re.findall(r"(?m)^\| (`sweep\.[^|]*)", table.partition("\n## ")[0])
    assert set(re.findall(r"sweep\.(\w+)", " ".join(cells))) == set(asdict(Settings()))


@each_page
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target.read_text("utf-8")), target.name


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


@each_page
def test_the_keys_and_paths_that_a_page_names_exist(page):
    keys = re.findall(r"`([\w.]+)`", reference.PAGE.read_text("utf-8"))
    keys += [f"sweep.{name}" for name in asdict(Settings())]
    for word in (word for span in spans(page.read_text("utf-8")) for word in span.split()):
        if re.fullmatch(r"(runner|native|conf|tests|scripts|sweeps)/[a-z_\d/.]+", word):
            assert (ROOT / word).exists()
        named = re.fullmatch(
            r"((?:algo|policy|env|eval|log|stop|checkpoint|wandb|sweep)\.[a-z_.\d]*[a-z\d])(=.*)?",
            word,
        )
        if named and not re.search(r"\.json$|^env\.kwargs\.", named[1]):
            assert re.sub(r"\.\d+$", "", named[1]) in keys  # without a list index
