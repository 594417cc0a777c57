"""The daily visits of the people of an invented town."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hf_lmtad.errors import InputError
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.simulation.shared import FIRST_DAY, coordinates, numbered, popularity, text

LABELS = ["normal", "work", "hunger", "social"]
NORMAL, WORK, HUNGER, SOCIAL = range(len(LABELS))
CHANGE_DAYS = 14
PEOPLE_PER_OUTLIER = 10
AREAS = ["residential", "commercial", "centre"]
MODES = ["walk", "bike", "bus", "car"]
FAVOURITE_SHARES = [0.65, 0.25, 0.1]
WHIM = 0.02  # how often a visit is to any venue of its kind, not to a favourite


class Place(NamedTuple):
    activity: str
    people_per_venue: int
    spread_m: float  # around the centre of town
    is_chosen: bool  # among favourites, on each visit


PLACES = {
    "Home": Place("resting", 1, 1500, False),
    "Workplace": Place("working", 6, 900, False),
    "Restaurant": Place("eating", 5, 800, True),
    "Pub": Place("socialising", 3, 700, True),
    "Shop": Place("shopping", 10, 1100, True),
    "Gym": Place("exercising", 20, 1100, False),
}
FEWEST_VENUES, MOST_VENUES = 3, 2000


class Slot(NamedTuple):
    """A visit that a day may hold, and its chance on each sort of day."""

    place: str
    hour: float
    workday: float
    day_off: float
    hungry: float = 0  # the least chance for a hunger outlier


SLOTS = [
    Slot("Restaurant", 7.3, 0.05, 0, hungry=0.8),
    Slot("Workplace", 8.5, 1, 0),
    Slot("Shop", 10, 0, 0.5),
    Slot("Restaurant", 10.7, 0, 0, hungry=0.8),
    Slot("Workplace", 11.3, 0, 0),
    Slot("Restaurant", 12.4, 0.6, 0.6, hungry=1),
    Slot("Workplace", 13.3, 0, 0),
    Slot("Gym", 14.4, 0, 0.25),
    Slot("Restaurant", 15.4, 0, 0, hungry=0.8),
    Slot("Workplace", 16, 0, 0),
    Slot("Shop", 17.3, 0.2, 0),
    Slot("Home", 18, 1, 1),
    Slot("Restaurant", 19.2, 0.08, 0.25, hungry=0.9),
    Slot("Pub", 20.4, 0.25, 0.5),
    Slot("Home", 22.3, 0, 0),
]
SLOT_PLACE = np.array([list(PLACES).index(slot.place) for slot in SLOTS])
BACK_TO_WORK = np.array([4, 6, 9])  # each follows a meal
PUB, BACK_HOME = 13, 14


def simulate_town(people: int = 60, days: int = 120, seed: int = 0) -> pd.DataFrame:
    """Visits: user_id, time (local), place, venue_id, activity, area, mode, lat, lon and label.

    With at least 28 days, one person in ten changes for 14 days of the second half, and their visits on those days
    are labelled: "work" stays away from work, "hunger" eats out far more often, "social" goes to random pubs.
    """
    if people < 1 or days < 1 or seed < 0:
        raise InputError("a town needs at least 1 person, at least 1 day and a seed of 0 or more")
    rng = np.random.default_rng(seed)
    label = _changes(people, days, rng)
    person, day, slot = np.nonzero(_diary(label, rng))
    label, place = label[person, day], SLOT_PLACE[slot]

    counts = np.array([people // kind.people_per_venue for kind in PLACES.values()]).clip(FEWEST_VENUES, MOST_VENUES)
    spread_m = np.repeat([kind.spread_m for kind in PLACES.values()], counts)
    venue_m = spread_m[:, None] * rng.normal(size=(counts.sum(), 2))
    venue = _venues(person, place, (label == SOCIAL) & (slot == PUB), counts, people, rng)
    area = np.digitize(np.linalg.norm(venue_m, axis=1), [1400, 600])
    hop_m = np.linalg.norm(np.diff(venue_m[venue], axis=0, prepend=0), axis=1)
    mode = np.where(
        (hop_m < 700) & (np.diff(person, prepend=-1) == 0), 0, rng.integers(1, len(MODES), size=people)[person]
    )

    # Slots lie over half an hour apart, so this noise keeps them in order and before midnight.
    hour = np.array([entry.hour for entry in SLOTS])[slot] + rng.uniform(-1, 1, people)[person]
    hour += rng.normal(0, 0.1, len(slot)).clip(-0.25, 0.25)
    time = FIRST_DAY + (DAY_S * day + 60 * (60 * hour).astype(int)).astype("timedelta64[s]")
    venue_ids = [name for kind, count in zip(PLACES, counts, strict=True) for name in numbered(kind.lower(), count)]
    return pd.DataFrame(
        {
            "user_id": text(numbered("person", people), person),
            "time": time.astype("datetime64[us]"),
            "place": text(list(PLACES), place),
            "venue_id": text(venue_ids, venue),
            "activity": text([kind.activity for kind in PLACES.values()], place),
            "area": text(AREAS, area[venue]),
            "mode": text(MODES, mode),
            **{name: degrees[venue] for name, degrees in coordinates(venue_m).items()},
            "label": text(LABELS, label),
        }
    )


def _changes(people: int, days: int, rng: np.random.Generator) -> np.ndarray:
    """The label of each person's days: (people, days)."""
    label = np.full((people, days), NORMAL, np.int8)
    if days >= 2 * CHANGE_DAYS:
        outliers = rng.choice(people, people // PEOPLE_PER_OUTLIER, replace=False)
        first = rng.integers(days // 2, days - CHANGE_DAYS + 1, size=(len(outliers), 1))
        label[outliers[:, None], first + np.arange(CHANGE_DAYS)] = 1 + np.arange(len(outliers))[:, None] % 3
    return label


def _diary(label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which slots each person fills on each day: (people, days, slots)."""
    people, days = label.shape
    workday, day_off, hungry = np.array([slot[2:] for slot in SLOTS], np.float32).T
    # Most rest on Saturday and Sunday, some on two other days.
    week_start = np.where(rng.random(people) < 0.85, 0, rng.integers(1, 7, size=people))
    works = (((np.arange(days) - week_start[:, None]) % 7 < 5) & (label != WORK))[..., None]
    # A power leaves chances of 0 and 1 as they are.
    chance = np.where(works, workday, day_off) ** rng.lognormal(0, 0.5, (people, 1, len(SLOTS))).astype(np.float32)
    chance[label == HUNGER] = np.maximum(chance[label == HUNGER], hungry)
    chance[label == SOCIAL, PUB] = 0.9
    visits = rng.random(chance.shape, np.float32) < chance
    visits[..., BACK_TO_WORK] = visits[..., BACK_TO_WORK - 1] & works
    visits[..., BACK_HOME] = visits[..., PUB - 1] | visits[..., PUB]
    return visits


def _venues(
    person: np.ndarray, place: np.ndarray, roams: np.ndarray, counts: np.ndarray, people: int, rng: np.random.Generator
) -> np.ndarray:
    """The venue of each visit, numbered through all kinds of place."""
    is_chosen = np.array([kind.is_chosen for kind in PLACES.values()])[place]
    favourites = np.stack([rng.choice(n, (people, len(FAVOURITE_SHARES)), p=popularity(n)) for n in counts])
    favourites[0, :, 0] = np.arange(people) % counts[0]  # homes fill evenly
    rank = is_chosen * rng.choice(len(FAVOURITE_SHARES), len(place), p=FAVOURITE_SHARES)
    anywhere = roams | (is_chosen & (rng.random(len(place)) < WHIM))
    return (counts.cumsum() - counts)[place] + np.where(
        anywhere, rng.integers(counts[place]), favourites[place, person, rank]
    )
