"""What a user can ask of training, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.model.network import SIZES
from hf_lmtad.reading.columns import LABELS
from hf_lmtad.scoring.calibration import checked_rate
from hf_lmtad.tokenization.fields import is_built_in
from hf_lmtad.tokenization.scheme import SCALES

_FIXED_BY_A_MODEL = ("recipe", "size", "predict", "context", *SCALES)
_NOT_OPTIONS = ("scales", "models", "threads_each")


@dataclass(frozen=True)
class Settings:
    recipe: str = "default"
    size: str | None = None  # then the recipe's
    seed: int = 0
    minutes: float | None = None
    steps: int | None = None
    alert_rate: float | None = None  # then 1%, or with the paper recipe its own threshold
    predict: Sequence[str] = ()
    context: Sequence[str] = ()
    scales: Mapping[str, float] = field(default_factory=dict)
    trainer_args: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = True
    models: int = 1  # that share the time
    threads_each: int | None = None  # if they train side by side

    @property
    def is_side_by_side(self) -> bool:
        return self.threads_each is not None

    @property
    def seconds_each(self) -> float | None:
        return self.minutes and 60 * self.minutes / self.models


def split_options(options: Mapping[str, Any], continuing: bool = False) -> tuple[Settings, dict[str, Any]]:
    """The settings among `options`, and the rest, which are for `load_corpus`."""
    rest = {name: value for name, value in options.items() if value is not None}
    if continuing and (fixed := [name for name in _FIXED_BY_A_MODEL if name in rest]):
        raise InputError(f"{fixed[0]} is fixed by the model that training continues from; leave it out")
    given = {f.name: rest.pop(f.name) for f in fields(Settings) if f.name in rest and f.name not in _NOT_OPTIONS}
    for name in given.keys() & {"predict", "context"}:
        given[name] = _names(given[name])
    settings = Settings(**given, scales={name: rest.pop(name) for name in SCALES if name in rest})
    _check(settings)
    columns = [name for name in (*settings.predict, *settings.context) if not is_built_in(name) and name not in LABELS]
    if columns:
        rest["features"] = [*_names(rest.get("features", ())), *columns]
    return settings, rest


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check(settings: Settings) -> None:
    for name, choices in (("recipe", ("default", "paper")), ("size", tuple(SIZES))):
        if (value := getattr(settings, name)) not in (*choices, None):
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    for name in ("minutes", "steps"):
        if (value := getattr(settings, name)) is not None and not 0 < value < float("inf"):
            raise InputError(f"{name} must be above 0")
    if not 0 <= settings.seed < 2**32:
        raise InputError("the seed must be a whole number from 0 to 4294967295")
    if settings.alert_rate is not None:
        checked_rate(settings.alert_rate)
