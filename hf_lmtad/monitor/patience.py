"""How long a monitor waits for what. Each default follows from the pace of the model's training data."""

from dataclasses import dataclass
from typing import Any

from hf_lmtad.corpus.options import seconds_of_option
from hf_lmtad.corpus.trip_rules import HOUR_S, MINUTE_S, rules_for_log
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.base import Recipe

_DARK_SHIP_S = 7.0 * DAY_S  # ships go dark for days, and only the next fix tells that from a stay in port


@dataclass(frozen=True)
class Patience:
    idle_s: float  # a trajectory with no point for this long is closed
    log_idle_s: float  # the same for a log's trip, whose result depends on the fix that comes after it
    still_idle_s: float  # the same for a log that has not moved, whose trip a silence does not end
    late_s: float  # a point may come this long before its trajectory's last
    leap_s: float  # a step in time that is longer than this may come from a wrong clock
    spread_s: float  # the latest points of movers whose clocks agree lie this close
    sweep_s: float  # how often to look for movers that are idle or overdue


def patience_for(recipe: Recipe, idle: Any, max_late: Any) -> Patience:
    if recipe.scheme.kind == "routine":
        idle_s = log_idle_s = still_idle_s = leap_s = float(DAY_S)
        late_s, spread_s, sweep_s = HOUR_S, DAY_S / 2, HOUR_S
    else:
        rules, longest_gap_s = rules_for_log(recipe.cut, has_users=True), max(recipe.scheme.gap_range_s, default=0)
        spread_s = max(HOUR_S / 2, longest_gap_s)
        # Well past the silence that ends a trip, because the fix after it says whether that was a stop.
        idle_s = max(2 * spread_s, min(4 * (rules.max_gap_s or 0), rules.max_still_gap_s or 0), rules.max_gap_s or 0)
        log_idle_s = max(idle_s, _DARK_SHIP_S) if recipe.cut.mover == "ship" else idle_s
        still_idle_s = max(log_idle_s, rules.max_still_gap_s or 0)
        late_s = leap_s = max(5 * MINUTE_S, 3 * (recipe.cut.interval_s or 0))
        sweep_s = late_s / 5
    if idle is not None:
        idle_s = log_idle_s = still_idle_s = seconds_of_option("idle", idle)
    if max_late is not None:
        late_s = 0 if max_late in (0, "0", "0s") else seconds_of_option("max_late", max_late)
    spread_s, sweep_s = min(spread_s, idle_s / 2), min(sweep_s, idle_s / 16)
    return Patience(idle_s, log_idle_s, still_idle_s, late_s, leap_s, spread_s, sweep_s)
