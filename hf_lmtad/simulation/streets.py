"""An invented street network, and the quickest ways through it."""

from dataclasses import dataclass

import numpy as np

SIDE = 17  # crossings along each side of the city
BLOCK_M = 300
ARTERIAL_EVERY = 4
ARTERIAL_M_PER_S, STREET_M_PER_S = 12.0, 7.0
PLACES = 40
HABITS = 3  # drivers differ a little in the way they think quickest
HEADINGS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class Streets:
    position_m: np.ndarray  # (crossings, 2)
    has_lights: np.ndarray  # (crossings,)
    neighbour: np.ndarray  # (crossings, 4)
    drive_s: np.ndarray  # (crossings, 4); infinite where there is no way out
    places: np.ndarray  # the crossings at which trips start and end, most popular first
    best_exit: np.ndarray  # (habits, places, crossings): the exit to take towards a place
    between_s: np.ndarray  # (places, places): driving time from one to another

    def drive(self, origin: np.ndarray, stops: np.ndarray, habit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crossings that trips pass on the way to each of their `stops`, and the seconds driven to each.

        Both are (trips, steps). A trip that has arrived repeats its crossing, at no cost in time.
        """
        here = self.places[origin]
        crossings, seconds = [here], [np.zeros(len(here))]
        for stop in stops.T:
            while (driving := here != self.places[stop]).any():
                way = self.best_exit[habit, stop, here]
                seconds.append(np.where(driving, self.drive_s[here, way], 0))
                here = np.where(driving, self.neighbour[here, way], here)
                crossings.append(here)
        return np.stack(crossings, 1), np.stack(seconds, 1)


def lay_out_streets(rng: np.random.Generator) -> Streets:
    """A bent grid: two-way arterials, and one-way streets in alternating directions between them."""
    grid = np.stack(np.divmod(np.arange(SIDE**2), SIDE), 1)
    bend = np.sin(grid[:, ::-1] / 3 + rng.uniform(0, 2 * np.pi, 2))
    position_m = BLOCK_M * (grid + 0.8 * bend + rng.normal(0, 0.1, grid.shape))

    beyond = grid[:, None] + HEADINGS
    neighbour = beyond.clip(0, SIDE - 1) @ (SIDE, 1)
    street = grid[:, [1, 1, 0, 0]]
    arterial = street % ARTERIAL_EVERY == 0
    is_open = ((beyond >= 0) & (beyond < SIDE)).all(2) & (arterial | (street % 2 == (HEADINGS.sum(1) > 0)))
    length_m = np.linalg.norm(position_m[neighbour] - position_m[:, None], axis=2)
    drive_s = np.where(is_open, length_m / np.where(arterial, ARTERIAL_M_PER_S, STREET_M_PER_S), np.inf)

    places = rng.choice(SIDE**2, PLACES, replace=False)
    felt_s = drive_s * rng.lognormal(0, 0.08, (HABITS, 1, *drive_s.shape))
    left_s = np.where(np.arange(SIDE**2) == places[:, None], 0, np.full((HABITS, 1, 1), np.inf))
    while True:  # Bellman-Ford, for every place and habit at once
        by_exit_s = felt_s + left_s[..., neighbour]
        shorter_s = np.minimum(left_s, by_exit_s.min(3))
        if (shorter_s == left_s).all():
            break
        left_s = shorter_s
    return Streets(position_m, arterial.all(1), neighbour, drive_s, places, by_exit_s.argmin(3), left_s[0][:, places].T)
