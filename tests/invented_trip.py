"""One invented trip, to be written in many forms and read back."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from hf_lmtad.cli.arguments import build_parser
from hf_lmtad.corpus import load_corpus, to_trajectories
from hf_lmtad.errors import InputError

N = 12
WHEN = pd.date_range("2024-03-14 09:00", periods=N, freq="min")
SECONDS = (1710406800 + 60 * np.arange(N)).tolist()
LAT, LON = np.round(47.2 + np.arange(N) / 500, 4), np.round(-2.1 - np.arange(N) / 500, 4)
ISO = list(WHEN.strftime("%Y-%m-%dT%H:%M:%SZ"))
ONE = pd.DataFrame({"time": ISO, "lat": LAT, "lon": LON})
CSV = ONE.assign(trip_id="t", note="van").to_csv(index=False)
FIXES = list(zip(ISO, LAT.tolist(), LON.tolist(), strict=True))


def saved(tmp_path, name, content):
    (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    content = json.dumps(content) if isinstance(content, dict | list) else content
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def check(corpus, copies=1):
    points = to_trajectories(corpus)
    assert points.time_s.tolist() == SECONDS * copies
    np.testing.assert_allclose([points.y, points.x], np.tile([LAT, LON], copies), atol=1e-6)
    assert len(points) == copies
    return points


def two(name, values=("a", "b"), later_s=0):
    other = ONE.assign(lat=LAT + 0.2, time=(WHEN + pd.Timedelta(seconds=later_s)).strftime("%Y-%m-%dT%H:%M:%SZ"))
    return pd.concat([ONE.assign(**{name: values[0]}), other.assign(**{name: values[1]})]).sort_values("time")


def following_the_advice(data, match, choice=0):
    """Loads the data with the options that its error suggests, pasted into the command line."""
    with pytest.raises(InputError, match=match) as caught:
        load_corpus(data)
    advice = re.split(r"; if not, pass |,? or (?=--)", re.split("pass |choose with ", str(caught.value), maxsplit=1)[1])
    words = shlex.split(re.sub(r" \(for .*| to do without", "", advice[choice]))
    options = vars(build_parser().parse_args(["score", "model", "data", *words]))
    return load_corpus(data, **{name: options[name] for name in ("columns", "crs", "date_order") if name in options})
