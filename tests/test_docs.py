"""The examples of the README and the manual run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import hf_lmtad
from hf_lmtad.cli.arguments import build_parser
from hf_lmtad.processes import keeping_global_state

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "python")], ids=lambda page: page.name)
def test_the_manuals_python_runs(page, city, town, route_model, routine_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    city[:12_000].to_csv("trips.csv", index=False)
    town.to_csv("visits.csv", index=False)
    city[["trajectory_id"]].drop_duplicates()[:5].to_csv("incidents.csv", index=False)
    shutil.copytree(route_model, "my-model")
    shutil.copytree(routine_model, "my-days")
    names = {}
    with keeping_global_state():  # from a user's own Trainer
        for block in blocks(page, "python"):
            exec(block, names)
    if page.name == "own-training.md":
        assert names["scores"]["behaviour_score"].notna().all()
        assert names["scores"]["perplexity"].median() < 30  # an untrained model's is over 400


def test_the_readmes_example_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (code,), (shown,) = blocks(PAGES[0], "python"), blocks(PAGES[0], "output")
    exec(code, {})
    # Training rounds differently on each kind of processor.
    assert re.sub(r"[\d.]+", "#", capsys.readouterr().out) == re.sub(r"[\d.]+", "#", shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text()
    for command in re.findall(r"^(?:.*\| )?lmtad (.*)", text, re.MULTILINE):
        build_parser().parse_args(shlex.split(re.sub(r"[\[\]]", "", command), comments=True))
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_names_every_export():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in hf_lmtad.__all__ if not re.search(rf"`(hf_lmtad\.)?{name}\b", text)] == []
