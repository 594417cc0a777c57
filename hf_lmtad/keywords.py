"""The keywords that several functions share, each declared once, with the line that an editor and `help()` show.

None, for any of them, is the same as leaving it out.
"""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any, TypedDict, get_args, is_typeddict

type Duration = str | float | timedelta


class LoadKeywords(TypedDict, total=False):
    kind: str | None
    """`route` or `routine`, if the data should not decide."""
    columns: Mapping[str, str | None] | None
    """The column for a role, such as {"lat": "Breite"}. None leaves the role out."""
    names: Sequence[str] | None
    """The columns, in order, of files that have no header."""
    encoding: str | None
    """Of text files that are neither Unicode nor Western European, such as `cp1251`."""
    features: Sequence[str] | None
    """Further categorical columns to keep."""
    numbers: Sequence[str] | None
    """Further numeric columns to keep."""
    mover: str | None
    """`ship`, `aircraft` or `animal`, if the columns' names do not say."""
    timezone: str | None
    """Such as `Europe/Lisbon`: the zone of local days, and of times that state no offset."""
    crs: str | int | None
    """Of projected coordinates, such as `EPSG:32629`; `metres` for a plain plane; or `e7`, `e6`, `nmea`, ..."""
    date_order: str | None
    """`day-first`, `month-first` or `year-first`."""
    day_start_hour: float | None
    """The local hour at which a day begins; 0 by default."""
    split_by: str | None
    """Start a new trip wherever this column changes."""
    max_gap: Duration | None
    """Start a new trip after this silence, such as `30min`, or `never`."""
    stop_duration: Duration | None
    """A stop this long ends a trip, or makes a staypoint."""
    stop_radius_m: float | None
    """How far a stop or staypoint may spread."""
    period: Duration | None
    """Start a new trip every `1d`, `7d`, ... of the local clock, or `never`."""


class TokenKeywords(LoadKeywords, total=False):
    recipe: str | None
    """`default`, or `paper` for the paper's tokens and threshold."""
    predict: Sequence[str] | None
    """Fields or columns to predict, instead of the recipe's."""
    context: Sequence[str] | None
    """Fields or columns to condition on, besides the recipe's."""
    cell_m: float | None
    """The size of the finest cell; fitted to the data by default."""
    move_m: float | None
    """The unit in which moves are measured; fitted to the data by default."""
    h3_resolution: int | None
    """Of the `h3` field's hexagons; fitted to the data by default."""
    time_bins: float | None
    """Bins to each doubling of the time between points; 4 by default."""
    arrival_minutes: float | None
    """The width of a bin of arrival times; 120 by default."""
    thin_s: float | None
    """Keep one point in each such interval, or all with 0; fitted to the data by default."""


class TrainKeywords(TokenKeywords, total=False):
    size: str | None
    """Of the model: `tiny`, `small` (the paper recipe's), `medium` or `paper`. The default is smaller than all."""
    seed: int | None
    """A seeded run repeats on the same machine; 0 by default."""
    minutes: float | None
    """Train for at most this long. Reading and calibration come on top."""
    steps: int | None
    """This many updates, instead of what the data suggests."""
    alert_rate: float | None
    """The share of normal trajectories to flag; 0.01 by default."""
    trainer_args: Mapping[str, Any] | None
    """Fields of `transformers.TrainingArguments`, such as {"learning_rate": 1e-3}."""
    progress: bool | None
    """False hides the progress bars."""


def shows_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    """Editors read `**options: Unpack[SomeKeywords]` themselves. This spells it out for `help()` and notebooks."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    (keywords,) = get_args(options.annotation)
    lines = _lines(keywords)
    spelled = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in lines]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *spelled])
    listing = "".join(f"\n    {name}: {line}" for name, line in lines.items())
    function.__doc__ = f"{inspect.getdoc(function)}\n\nOther Args:{listing}"
    return function


def _lines(keywords: Any) -> dict[str, str]:
    """Python keeps no docstring for a field, so they come from the source."""
    (definition,) = ast.parse(inspect.getsource(keywords)).body
    lines = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(line))):
                lines[name] = line
    for base in keywords.__orig_bases__:
        if is_typeddict(base):
            lines |= _lines(base)
    return lines
