"""`lmtad demo`: the main job on invented data."""

from pathlib import Path

from hf_lmtad.cli.findings import print_findings
from hf_lmtad.files import inside, require_replaceable, staged_folder
from hf_lmtad.scanning import FILES, scan
from hf_lmtad.simulation import simulate_city, simulate_town

_MARK = "made-by-lmtad-demo"


def run_demo(out: Path, progress: bool, overwrite: bool = False) -> None:
    sets = {"city": simulate_city(), "town": simulate_town()}
    ours = inside("city", FILES) | inside("town", FILES) | {_MARK, "city.csv", "town.csv"}
    overwrite = overwrite or (out / _MARK).exists()
    require_replaceable(out, overwrite, ours)
    with staged_folder(out, overwrite, ours) as draft:
        draft.mkdir()
        (draft / _MARK).touch()
        for name, points in sets.items():
            print(f"\n== A simulated {name} ==", flush=True)
            points.drop(columns="label").to_csv(draft / f"{name}.csv", index=False)
            scores = scan(draft / f"{name}.csv", draft / name, progress=progress)
            print_findings(scores, draft / name, count=5)
            is_planted = (points["label"] != "normal").to_numpy()
            planted = scores["rows"].map(lambda rows, marks=is_planted: marks[rows].any())
            found = scores["is_anomaly" if name == "city" else "in_episode"].fillna(False)
            what = "flagged" if name == "city" else "in an episode"
            print(f"Of {planted.sum()} with a planted anomaly, {found[planted].sum()} are {what};", end=" ")
            print(f"of the {(~planted).sum():,} others, {found[~planted].sum()}.")
    print(f"\nOpen {out / 'city' / 'report.html'} and {out / 'town' / 'report.html'}")
