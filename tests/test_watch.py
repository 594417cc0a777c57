"""`lmtad watch` as a process: behind a real broker, and killed."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from hf_lmtad.cli import main
from hf_lmtad.review.table import COLUMNS
from tests.helpers import assert_same_result, records

WATCH = [sys.executable, "-m", "hf_lmtad", "watch"]


@contextmanager
def running(command, **pipes):
    with subprocess.Popen(list(map(str, command)), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def lines_of(points):
    return points.to_json(orient="records", lines=True, date_format="iso")


@pytest.fixture
def watched(monkeypatch, capsys):
    """Runs the command in this process, to the end of a file or a pipe, and gives what it printed."""

    def run(source, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", source)
            patch.setattr(signal, "signal", lambda *_: None)
            main(["watch", *map(str, arguments)])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_a_slow_feed_is_answered_at_once_and_finished_on_a_signal(route_model, detect_routes, city):
    (trip,) = records(city, count=1)
    with running([*WATCH, route_model], stdin=-1, stdout=-1, stderr=-1) as watch:
        print("{broken\n[1]\n" + "[" * 50_000, file=watch.stdin)
        for count, point in enumerate(pd.DataFrame(trip).to_dict("records"), 1):
            print(json.dumps(point, default=str), file=watch.stdin, flush=True)
            assert json.loads(watch.stdout.readline())["n_points"] == count
        watch.send_signal(signal.SIGTERM)
        final, complaints = json.loads(watch.stdout.read()), watch.stderr.read()
        assert watch.wait() == 0
    assert [line[:7] for line in complaints.splitlines()] == ["line 1:", "line 2:", "line 3:"]
    assert_same_result(final, detect_routes(trip))


def test_the_end_of_input_finishes_what_is_open(route_model, detect_routes, city, watched, tmp_path):
    (trip,) = records(city, count=1)
    (tmp_path / "feed").write_text("\n".join(json.dumps(p, default=str) for p in pd.DataFrame(trip).to_dict("records")))
    with (tmp_path / "feed").open() as feed:
        assert_same_result(watched(feed, route_model)[-1], detect_routes(trip))


def test_finish_prints_every_trip_that_it_closes(route_model, city, watched, tmp_path):
    log = city[city["trajectory_id"] == city["trajectory_id"][0]].drop(columns="trajectory_id").assign(user_id="van")
    held = log[:1].assign(time=log["time"] + pd.Timedelta("90D"))
    (tmp_path / "feed").write_text(lines_of(pd.concat([log, held])) + '{"finish": "van"}\n')
    with (tmp_path / "feed").open() as feed:
        assert [event["n_points"] for event in watched(feed, route_model)[-2:]] == [len(log), 1]


def test_findings_are_neither_lost_nor_repeated_after_a_kill(route_model, detect_routes, city, watched, tmp_path):
    first, second = (pd.DataFrame(trip) for trip in records(city, count=2))
    for trip in (first, second):
        trip.loc[8, "lat"] += 0.05
    state = tmp_path / "state.json"
    arguments = [route_model, "--alerts", "--kinds", "position", "--state", state]

    def points_saved():
        monitor = detect_routes.monitor()
        monitor.restore(state)
        return sum(result["n_points"] for result in monitor.finish_all())

    with running([*WATCH, *arguments], stdin=-1, stdout=-1) as watch:
        print(lines_of(first[:11]), file=watch.stdin, flush=True)
        rows = [json.loads(watch.stdout.readline())]
        print(lines_of(second[:5]), file=watch.stdin, flush=True)
        wait_until(lambda: points_saved() == 16)
    (tmp_path / "rest").write_text(lines_of(pd.concat([first[9:], second[5:]])))
    with (tmp_path / "rest").open() as rest:
        rows += watched(rest, *arguments)
    batch = detect_routes.findings(pd.concat([first, second]), kinds="position")
    assert sorted(row["finding_id"] for row in rows) == sorted(batch["finding_id"])
    assert len(rows) == 2
    assert list(rows[0]) == [name for name in COLUMNS if name not in ("x", "y", "utc_offset_s")]
    assert points_saved() == 0


def test_the_manuals_recipe_for_a_broker(route_model, detect_routes, city, watched, tmp_path):
    broker = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not (broker and shutil.which("mosquitto_sub")) and not os.environ.get("CI"):
        pytest.skip("needs Mosquitto and its clients; .ci/run installs them")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nlog_type all\n")
    manual = (Path(__file__).parents[1] / "docs" / "monitoring.md").read_text()
    (recipe,) = re.findall(r"^(mosquitto_sub .*) \| lmtad watch", manual, re.MULTILINE)
    subscribe = [*shlex.split(recipe.replace("localhost", "127.0.0.1")), "-p", port]
    trip = pd.DataFrame(records(city, count=1)[0])
    messages = [
        {
            "MessageType": "PositionReport",
            "MetaData": {"MMSI": 999100001, "latitude": lat, "longitude": lon, "time_utc": at},
        }
        for lat, lon, at in zip(trip["lat"], trip["lon"], trip["time"].dt.strftime("%F %T.%f +0000 UTC"), strict=True)
    ]
    with running([broker, "-c", tmp_path / "broker.conf"], stderr=-1) as server:
        next(line for line in server.stderr if "running" in line)
        with running([*subscribe, "-C", len(messages)], stdout=-1) as client:
            next(line for line in server.stderr if "SUBACK" in line)
            publish = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(port), "-q", "1", "-t", "fleet/1", "-l"]
            subprocess.run(publish, input="".join(json.dumps(own) + "\n" for own in messages), text=True, check=True)
            *points, final = watched(client.stdout, route_model)
    assert [point["n_points"] for point in points] == list(range(1, len(trip) + 1))
    expected = detect_routes(trip[["lat", "lon", "time"]].assign(user_id="999100001").to_dict("list"))
    assert (final["user_id"], final["score"]) == ("999100001", pytest.approx(expected["score"], abs=1e-4))


def test_keys_that_are_not_read_do_not_change_what_a_point_is(route_model, detect_routes, city, watched, tmp_path):
    points = city[:3].assign(finish="line", tags=[["wet"]] * 3)
    assert detect_routes.monitor().update(points.iloc[0].to_dict())["n_points"] == 1
    (tmp_path / "feed").write_text(lines_of(points))
    with (tmp_path / "feed").open() as feed:
        assert [event["n_points"] for event in watched(feed, route_model)] == [1, 2, 3, 3]
