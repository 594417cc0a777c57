"""What a command imports before it answers."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("scan absent.csv --out found", "absent.csv: no such file"),
        ("scan data.csv --out found --minuts 3", "--minuts"),
        ("scan data.csv --out found --timezone Europe/Lisbo", "Europe/Lisbo"),
        ("train data.csv --out new --from absent", "absent is not a checkpoint"),
        ("score absent data.csv", "absent is not a checkpoint"),
        ("score model *.tsv", "*.tsv: no such file"),
        ("score model data.csv --out scores.xlsx", "end the name in"),
        ("score model data.csv --out other.csv", "--overwrite"),
        ("report model data.csv --out other.csv", "--overwrite"),
        ("calibrate model absent.csv", "no such file"),
        ("evaluate model/absent data.csv", "not a checkpoint"),
        ("watch absent", "not a checkpoint"),
        ("push absent org/name", "not a checkpoint"),
    ],
)
def test_a_mistake_is_reported_before_any_heavy_import(tmp_path, command, words):
    (tmp_path / "model").mkdir()
    for name in ("data.csv", "other.csv", "model/config.json"):
        (tmp_path / name).write_text("{}")
    arguments = [sys.executable, "-X", "importtime", "-m", "hf_lmtad", *command.split()]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode and words in run.stderr
    assert not {line.split("|")[-1].strip() for line in run.stderr.splitlines()} & {"numba", "torch", "transformers"}
