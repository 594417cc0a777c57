"""The commands and their options. An option that is left out is not passed on."""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

_DATA = "a file, folder, quoted pattern or Hub dataset id"
_MODEL = "a checkpoint's folder or Hub id"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="lmtad", description="Find unusual trips and unusual days in movement data.")
    parser.add_argument("--version", action="version", version=version("hf_lmtad"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *positional: tuple[str, str]) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        for argument, meaning in positional:
            sub.add_argument(argument, metavar=argument.upper(), help=meaning)
        sub.add_argument("-q", "--quiet", action="store_true", default=False, help="show no notes or progress")
        return sub

    data, model = ("data", _DATA), ("model", _MODEL)

    sub = command("demo", "simulate a city and a town, scan them and write reports")
    sub.add_argument("--out", type=Path, default=Path("lmtad-demo"), help="a folder (default: lmtad-demo)")
    _overwrite(sub)

    sub = command("scan", "find the anomalies in one file: findings, movers, events, a report and a model", data)
    sub.add_argument("--out", type=Path, required=True, metavar="DIR")
    for add in (_overwrite, _basemap, _reviewed, _alert_rate, _kinds, _training, _reading):
        add(sub)

    sub = command("train", "train and calibrate a model; run again, it resumes an interrupted run", data)
    sub.add_argument("--out", type=Path, required=True, metavar="MODEL")
    sub.add_argument("--from", dest="continue_from", metavar="MODEL", help="continue from this model")
    sub.add_argument("--push-to", metavar="REPO", help="afterwards, upload to this private Hub repository")
    for add in (_overwrite, _alert_rate, _training, _reading):
        add(sub)

    sub = command("tokenizer", "build and save a tokenizer, for a training loop of your own", data)
    sub.add_argument("--out", type=Path, required=True, metavar="DIR")
    for add in (_overwrite, _tokens, _reading):
        add(sub)

    sub = command("score", "score each trajectory", model, data)
    sub.add_argument("--out", default="-", help=".parquet, .csv, .jsonl or .geojson; - prints CSV; a folder gets parts")
    sub.add_argument("--per-point", action="store_true", help="a row for each point, with its row in the input")
    sub.add_argument("--episodes", type=Path, metavar="FILE", help="also list who changed, when and how, as CSV")
    sub.add_argument("--findings", type=Path, metavar="FILE", help="also list each odd stretch, as CSV")
    _reviewed(sub)
    sub.add_argument("--unfinished", dest="finished", action="store_false", help="the trajectories are still going")
    sub.add_argument("--part-points", type=_positive_int, metavar="N", help="points to a part (default: 1,000,000)")
    for add in (_overwrite_any, _alert_rate, _kinds, _reading):
        add(sub)

    sub = command("watch", "score live points: JSON lines in, JSON lines out", model)
    sub.add_argument("--state", type=Path, metavar="FILE", help="keep open trajectories here, and resume from it")
    sub.add_argument("--alerts", action="store_true", help="print only findings, once each")
    sub.add_argument("--max-late", metavar="DURATION", help="how long after a later point one may still come")
    sub.add_argument("--idle", metavar="DURATION", help="close a trajectory after this long without a point")
    sub.add_argument("--max-live", type=int, metavar="N", help="live trajectories (default: 100,000)")
    sub.add_argument("--max-points", type=int, metavar="N", help="points to a trajectory (default: 100,000)")
    _reviewed(sub)
    _alert_rate(sub)
    _kinds(sub)

    sub = command("report", "score, and write a page with a map of the findings", model, data)
    sub.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    for add in (_overwrite_any, _basemap, _reviewed, _alert_rate, _kinds, _reading):
        add(sub)

    sub = command("calibrate", "reset a model's thresholds on recent data, without training", model, data)
    sub.add_argument("--out", type=Path, metavar="MODEL", help="save here, and leave MODEL as it is")
    for add in (_overwrite, _alert_rate, _reading):
        add(sub)

    sub = command("evaluate", "measure detection, against labels or injected anomalies")
    sub.add_argument("model", nargs="?", default=None, metavar="MODEL", help=f"{_MODEL}; without it, one is trained")
    sub.add_argument("data", metavar="DATA", help=_DATA)
    sub.add_argument("--labels", help="a column of DATA, or a file of labels")
    sub.add_argument("--out", type=Path, metavar="FILE.csv", help="save the figures: overall, by kind and by user")
    for add in (_overwrite_any, _training, _reading):
        add(sub)

    sub = command("simulate", "write invented data, with a label column for its planted anomalies")
    sub.add_argument("place", nargs="?", choices=("town", "city"), default="town", help="people's days, or taxi trips")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE", help=".csv or .parquet")
    for name in ("people", "days", "trips", "seed"):
        sub.add_argument(f"--{name}", type=int, metavar="N")
    _overwrite(sub)

    sub = command("push", "upload a model to the Hub, privately", model, ("repo", "such as org/name"))
    sub.add_argument("--public", dest="private", action="store_false", help="allow a public repository, or create one")
    sub.add_argument("--publish-user-ids", action="store_true", help="allow user ids in a public repository")
    sub.add_argument("--revision", metavar="BRANCH", help="a branch, or a pull request such as refs/pr/1")
    sub.add_argument("--create-pr", action="store_true", help="open a pull request instead of committing")
    return parser


def _overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace this command's earlier output")


def _overwrite_any(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace a file that this command did not write")


def _basemap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--basemap", action="store_true", help="draw streets; the tile server learns where the data is")


def _reviewed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reviewed", action="append", metavar="FILE", help="earlier findings with verdicts; repeatable"
    )


def _alert_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--alert-rate", type=float, metavar="SHARE", help="of normal trajectories to flag (0.01)")


def _kinds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kinds",
        action="extend",
        nargs="+",
        metavar="A,B,...",
        help="find only these, such as long_stop,silence or behaviour",
    )


def _training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--size",
        choices=("tiny", "small", "medium", "paper"),
        help="of the model (default: one layer, smaller than tiny; small with the paper recipe)",
    )
    add("--seed", type=int, metavar="N")
    add("--minutes", type=float, metavar="M", help="train for at most this long")
    add("--steps", type=_positive_int, metavar="N", help="this many updates, instead of what the data suggests")
    add("--trainer-arg", dest="trainer_args", action=_Pairs, type=_json_pair, metavar="NAME=VALUE", help="repeatable")
    _tokens(parser)


def _tokens(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tokens").add_argument
    add("--recipe", choices=("default", "paper"))
    add("--predict", action="append", metavar="FIELD", help="a field or column to predict; repeatable")
    add("--context", action="append", metavar="FIELD", help="a field or column to condition on; repeatable")
    add = parser.add_argument_group("scales, fitted to the data unless given").add_argument
    add("--cell-m", type=float, metavar="M")
    add("--move-m", type=float, metavar="M")
    add("--h3-resolution", type=int, metavar="N")
    add("--time-bins", type=float, metavar="N", help="bins to each doubling of the time between points")
    add("--arrival-minutes", type=float, metavar="M")
    add("--thin-s", type=float, metavar="S", help="keep one point in each such interval; 0 keeps all")


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    add("--kind", choices=("route", "routine"))
    add("--column", dest="columns", action=_Pairs, type=_pair, metavar="ROLE=NAME", help="such as lat=Breite")
    add("--names", metavar="A,B,...", help="the columns of files that have no header, such as user_id,time,lat,lon")
    add("--encoding", help="of text that is neither Unicode nor Western European, such as cp1251")
    add("--feature", dest="features", action="append", metavar="NAME", help="a further categorical column to keep")
    add("--numbers", action="append", metavar="NAME", help="a further numeric column to keep; repeatable")
    add("--mover", choices=("ship", "aircraft", "animal"), help="what moves, if the columns' names do not say")
    add("--timezone", metavar="ZONE", help="such as Europe/Lisbon")
    add("--crs", help="of projected coordinates, such as EPSG:32629; metres; or e7, e6, semicircles, nmea")
    add("--date-order", metavar="ORDER", help="day-first, month-first or year-first")
    add("--day-start-hour", type=float, metavar="HOUR")
    add("--split-by", metavar="COLUMN", help="start a new trip where this column changes")
    add("--max-gap", metavar="DURATION", help="start a new trip after this silence, such as 30min, or never")
    add("--stop-duration", metavar="DURATION", help="a stop this long ends a trip, or makes a staypoint")
    add("--stop-radius-m", type=float, metavar="M")
    add("--period", metavar="DURATION", help="start a new trip every 1d, 7d, ... of the local clock, or never")


class _Pairs(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        vars(namespace).setdefault(self.dest, {}).update([values])


def _pair(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} needs an = sign")
    return name, value or None


def _json_pair(text: str) -> tuple[str, Any]:
    name, value = _pair(text)
    try:
        return name, json.loads(value or "null")
    except ValueError:
        return name, value


def _positive_int(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)
