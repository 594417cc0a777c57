"""Points -> trajectories: cleaned, ordered and cut, from files, frames, dicts or a live feed."""

from hf_lmtad.corpus.building import load_corpus
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.dataset import cut_of, iter_trajectories, notes_of, to_corpus, to_trajectories
from hf_lmtad.corpus.days import day_id, day_number
from hf_lmtad.corpus.live_points import Points, parse_points
from hf_lmtad.corpus.records import from_records
from hf_lmtad.corpus.trajectories import Trajectories

__all__ = [
    "Cut",
    "Points",
    "Trajectories",
    "cut_of",
    "day_id",
    "day_number",
    "from_records",
    "iter_trajectories",
    "load_corpus",
    "notes_of",
    "parse_points",
    "to_corpus",
    "to_trajectories",
]
