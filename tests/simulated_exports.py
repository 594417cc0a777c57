"""Small simulated exports in the column layouts of real ones. Each has one thing planted in it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import hf_lmtad
from tests.made_up import DEGREE_M

START, DAY, MINUTE = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1), pd.Timedelta(minutes=1)


class Exports(NamedTuple):
    files: dict[str, pd.DataFrame]
    user_id: str
    kind: str
    during: pd.Timestamp  # a moment of what was planted, in UTC
    repeat: pd.Timestamp | None = None  # and of its repeat, which only the next export holds


def overlapping(name, table, time, end_day, next_start_day):
    return {
        f"{name}.csv": table[time < START + end_day * DAY],
        f"{name}-next.csv": table[time >= START + next_start_day * DAY],
    }


def ships():
    """Twelve ferries cross 9 km and back each day, and lie for an hour at the end. One twice goes dark on the way."""
    rng, legs = np.random.default_rng(0), []
    for ship, day, leg in np.ndindex(12, 14, 2):
        north_m = np.minimum(np.append(0, rng.normal(300, 20, 90).cumsum()), 9000)
        north_m = 9000 - north_m if leg else north_m
        east_m = rng.uniform(-150, 150) * np.sin(np.pi * north_m / 9000) + 900 * (ship % 3)
        minute = 1440 * day + 360 + 360 * leg + 25 * ship + np.arange(len(north_m))
        fixes = {
            "MMSI": 999_000_100 + ship,
            "BaseDateTime": START + pd.to_timedelta(minute, "min"),
            "LAT": 40.52 + (north_m + rng.normal(0, 6, len(minute))) / DEGREE_M,
            "LON": -74.05 + (east_m + rng.normal(0, 6, len(minute))) / DEGREE_M / 0.76,
            "SOG": (np.abs(np.gradient(north_m)) * 60 / 1852).round(1),
        }
        heard = pd.DataFrame(fixes).assign(COG=180.0 * leg, VesselName=f"FERRY {ship}", VesselType=60)
        legs.append(heard.drop(range(6, 25)) if (ship, leg) == (3, 0) and day in (8, 12) else heard)
    table = pd.concat(legs).sort_values("BaseDateTime", kind="stable")
    time, dark = table["BaseDateTime"], START + (360 + 25 * 3 + 15) * MINUTE
    table = table.assign(BaseDateTime=time.dt.strftime("%Y-%m-%dT%H:%M:%S"))
    return Exports(overlapping("ais", table, time, 10, 7), "999000103", "silence", dark + 8 * DAY, dark + 12 * DAY)


def road_fleet():
    """Ten vans drive from a depot to a customer and back, twice a day. One twice waits for 1 h on its way out."""
    city = hf_lmtad.simulate_city(600, anomaly_share=0)
    origins = city.groupby("trajectory_id")[["lat", "lon"]].first()
    from_depot = origins.index[np.linalg.norm(origins - list(origins.round(3).value_counts().idxmax()), axis=1) < 1e-3]
    routes, trips = [own for name, own in city.groupby("trajectory_id") if name in from_depot], []
    chosen = np.random.default_rng(0).integers(len(routes), size=(10, 14, 2))
    chosen[3, [8, 12], 0] = 0
    for van, day, slot in np.ndindex(10, 14, 4):
        route = routes[chosen[van, day, slot // 2]][:: -1 if slot % 2 else 1]
        if (van, slot) == (3, 0) and day in (8, 12):
            route = route.iloc[np.sort(np.append(np.arange(len(route)), [10] * 240))]
        start = START + day * DAY + (480 + 120 * slot + 7 * van) * MINUTE
        trips.append(route.assign(van=100 + van, time=start + pd.to_timedelta(15 * np.arange(len(route)), "s")))
    fixes = pd.concat(trips, ignore_index=True)
    time, stop = fixes["time"], START + (480 + 7 * 3 + 6) * MINUTE
    table = pd.DataFrame(
        {
            "deviceId": fixes["van"],
            "serverTime": (time + MINUTE).dt.strftime("%Y-%m-%dT%H:%M:00.000+00:00"),
            "fixTime": time.dt.strftime("%Y-%m-%dT%H:%M:%S.000+00:00"),
            "valid": "true",
            "latitude": fixes["lat"],
            "longitude": fixes["lon"],
        }
    ).assign(speed=0.0, course=0.0)
    return Exports(overlapping("positions", table, time, 10, 7), "103", "long_stop", stop + 8 * DAY, stop + 12 * DAY)


def animals():
    """Eight animals wander about homes 30 km apart. One collar lies still from day 80 on."""
    rng, times = np.random.default_rng(0), pd.date_range(START, periods=97 * 12, freq="2h")
    offset_m = rng.normal(0, 500, (len(times), 8, 2))
    for i in range(1, len(times)):
        offset_m[i] += 0.95 * offset_m[i - 1]
    offset_m[80 * 12 :, 3] = offset_m[80 * 12, 3] + rng.normal(0, 5, (17 * 12, 2))
    time, animal = pd.Series(times.repeat(8)), np.tile(np.arange(8), len(times))
    table = pd.DataFrame(
        {
            "event-id": 10**9 + time.index,
            "visible": "true",
            "timestamp": time.dt.strftime("%Y-%m-%d %H:%M:%S.000"),
            "location-long": 35 + (offset_m[..., 0].ravel() + 30_000 * animal) / DEGREE_M,
            "location-lat": -2 + offset_m[..., 1].ravel() / DEGREE_M,
            "sensor-type": "gps",
            "individual-taxon-canonical-name": "Connochaetes taurinus",
            "tag-local-identifier": 2800 + animal,
            "individual-local-identifier": [f"W{number}" for number in animal],
        }
    )
    is_recent = time >= START + 60 * DAY
    files = {"season.csv": table[~is_recent]} | overlapping("collars", table[is_recent], time[is_recent], 90, 67)
    return Exports(files, "W3", "episode", START + 85 * DAY)


def routines():
    """Nineteen of the town's people, of whom one stays away from work for two weeks."""
    visits = hf_lmtad.simulate_town(19, 84)
    time = visits["time"].dt.tz_localize("Europe/Paris").dt.tz_convert(None)
    names = {
        "user_id": "userId",
        "venue_id": "venueId",
        "place": "venueCategory",
        "lat": "latitude",
        "lon": "longitude",
    }
    table = (
        visits[list(names)].rename(columns=names).assign(utcTimestamp=time.dt.strftime("%a %b %d %H:%M:%S +0000 %Y"))
    )
    away = visits[visits["label"] == "work"]
    files = overlapping("checkins", table, time, (away["time"].max() - START).days + 4, 14)
    return Exports(files, away["user_id"].iloc[0], "episode", away["time"].median())
