"""The paper's Tables 1 and 3, on Patterns-of-Life check-ins: each outlier agent's days against its own."""

from pathlib import Path

import pandas as pd

from benchmarks.runs import METHODS, launch, parser_for, planned
from benchmarks.tables import f1_and_pr_auc, print_table, side_by_side
from hf_lmtad.errors import InputError

PAPER_AGENTS = ["57", "62", "347", "546", "551", "554", "644", "900", "949", "992"]
ANOMALOUS_DAYS = 14
REPRESENTATIONS = {"paper": "place", "paper-cell": "cell", "paper-duration": "duration"}


def labelled_days(scores: pd.DataFrame, truth_file: Path | None, agents: list[str]) -> pd.DataFrame:
    """The outliers' scored days, with `anomalous`. As in the paper, a day without a check-in is left out."""
    days = scores.assign(date=scores["start_time"].dt.strftime("%Y-%m-%d"))[scores["n_points"] > 0]
    if truth_file:
        truth = pd.read_parquet(truth_file, filters=[("kind", "==", "work-red")])
        return days.merge(truth[["user_id", "date", "anomalous"]], on=["user_id", "date"])
    if absent := sorted(set(agents) - set(days["user_id"])):
        raise InputError(f"the data has no agent {absent[0]}; name its outliers with --agents, or give --truth")
    date = days["start_time"].dt.normalize()
    return days.assign(anomalous=(date.max() - date).dt.days < ANOMALOUS_DAYS)[days["user_id"].isin(agents)]


def print_by_agent(title: str, figures: pd.DataFrame) -> None:
    if len(figures):
        table = side_by_side(figures, "agent", "method")
        table.loc["average"] = table.mean()
        print_table(title, table, decimals=2)


def main() -> None:
    parser = parser_for(__doc__, out="runs/town", methods=list(dict.fromkeys([*METHODS, *REPRESENTATIONS])))
    parser.add_argument("visits", type=Path, help="the town set's visits.parquet, or the simulator's check-in TSV")
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument("--truth", type=Path, help="the town set's truth.parquet, if it is not beside the visits")
    labels.add_argument("--agents", nargs="+", help="outliers in the data's last 14 days; with no truth, the paper's")
    args = parser.parse_args()
    if not (args.truth or args.agents) and args.visits.with_name("truth.parquet").exists():
        args.truth = args.visits.with_name("truth.parquet")

    rows = [
        {"method": run.method, "agent": agent} | f1_and_pr_auc(days, days["anomalous"], None)
        for run in planned(args, args.out, args.visits)
        for agent, days in labelled_days(run.scores(args.visits), args.truth, args.agents or PAPER_AGENTS).groupby(
            "user_id"
        )
    ]
    figures = pd.DataFrame(rows).sort_values("agent", key=lambda agent: agent.str.zfill(12), kind="stable")
    if figures["pr_auc"].isna().all():
        raise InputError(
            f"no outlier has both normal and anomalous days; the data must span over {ANOMALOUS_DAYS} days"
        )
    print_by_agent("Table 1: methods", figures[figures["method"].isin(METHODS)])
    by_field = figures.assign(method=figures["method"].map(REPRESENTATIONS)).dropna(subset="method")
    print_by_agent("Table 3: what the paper recipe predicts", by_field)


if __name__ == "__main__":
    launch(main)
