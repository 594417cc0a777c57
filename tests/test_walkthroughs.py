"""The commands of docs/walkthroughs.md lead from an export to a finding that stays dismissed."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from hf_lmtad.cli import main
from tests import simulated_exports
from tests.made_up import stored

PAGE = Path(__file__).parents[1] / "docs" / "walkthroughs.md"
SECTIONS = dict(section.split("\n", 1) for section in PAGE.read_text().split("\n## ")[1:])
WALKS = {
    "Ships": (simulated_exports.ships, 100),
    "A road fleet": (simulated_exports.road_fleet, 150),
    "Animals": (simulated_exports.animals, 60),
    "People's routines": (simulated_exports.routines, 40),
}


def run(command, steps):
    """Gives the findings that the command wrote, if any."""
    words = shlex.split(command)
    main([*words, "--quiet", *(["--steps", str(steps)] if words[0] in ("scan", "train") else [])])
    out = Path(words[words.index("--findings" if words[0] == "score" else "--out") + 1])
    if words[0] == "report":
        cells = stored(out)["findings"]
        return pd.DataFrame(cells["rows"], columns=cells["columns"])
    if words[0] != "train":
        return pd.read_csv(out / "findings.csv" if out.is_dir() else out, dtype="str", keep_default_na=False)


def at(findings, exports, moment):
    """The one finding of the planted mover and kind that includes this moment."""
    start, end = (pd.to_datetime(findings[name], utc=True) for name in ("start_time", "end_time"))
    is_then = (start <= moment.tz_localize("UTC")) & (moment.tz_localize("UTC") <= end)
    (row,) = findings.index[is_then & (findings["user_id"] == exports.user_id) & (findings["kind"] == exports.kind)]
    return row


@pytest.mark.parametrize("title", SECTIONS)
def test_the_planted_finding_is_listed_and_stays_dismissed(title, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (simulate, steps), text = WALKS[title], SECTIONS[title]
    exports = simulate()
    for name, table in exports.files.items():
        table.to_csv(name, index=False)
        assert f"```csv\n{','.join(table)}\n" in text
    *first_run, next_run = re.findall(r"^lmtad (.*)", text, re.MULTILINE)

    *_, findings = [run(command, steps) for command in first_run]
    assert "nan" not in capsys.readouterr().out.split()
    planted = at(findings, exports, exports.during)
    assert re.search(r"^> (\w+)", text, re.MULTILINE)[1] == findings["text"][planted].split()[0]
    findings.loc[planted, ["verdict", "note"]] = "dismissed", "known"
    findings.to_csv("reviewed.csv", index=False)

    later = run(next_run, steps)
    expected = {at(later, exports, exports.during): ("dismissed", "known")}
    if exports.repeat:
        expected[at(later, exports, exports.repeat)] = ("muted", "")
    judged = later[later["verdict"] != ""]
    assert {row.Index: (row.verdict, row.note) for row in judged.itertuples()} == expected
