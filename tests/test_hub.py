"""Pushing and loading by id, in child processes that know only a stand-in for the Hub."""

import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.helpers import TRAINED_FILES
from tests.hub_server import FIRST_COMMIT, Hub, Repository

PUSHING = """
import json, sys
import hf_lmtad
from hf_lmtad.cli import main
from transformers import pipeline

routes, days, paper_days, scanned = sys.argv[1:]
outcomes = {}

def attempt(name, call, *arguments, **options):
    try:
        outcomes[name] = call(*arguments, **options)
    except (SystemExit, hf_lmtad.InputError) as error:
        outcomes[name] = str(error)

def lmtad(name, *arguments):
    attempt(name, main, [*map(str, arguments), "-q"])

train = ["train", "trips.csv", "--size", "tiny", "--steps", 5]
lmtad("command", "push", routes, "org/routes")
lmtad("branch", "push", days, "org/routes", "--revision", "days")
lmtad("training", *train, "--out", "trained", "--push-to", "org/trained")
lmtad("anonymous", *train, "--out", "anonymous", "--column", "user_id=")
lmtad("public routes", "push", "anonymous", "org/public-routes", "--public")
lmtad("not asked", "push", "anonymous", "org/existing-public", "--revision", "other")
lmtad("ids alone asked", "push", days, "org/existing-public", "--publish-user-ids")
lmtad("pull request", "push", routes, "org/proposed", "--create-pr")
lmtad("into pull request", "push", days, "org/proposed", "--revision", "refs/pr/1")
lmtad("new public", "push", days, "org/new-public", "--public")
lmtad("existing public", "push", days, "org/existing-public", "--revision", "other")
lmtad("thresholds", "push", paper_days, "org/existing-public")
lmtad("asked", "push", days, "org/asked", "--public", "--publish-user-ids")
lmtad("stays private", "push", days, "org/existing-private", "--public")
lmtad("scan", "push", scanned, "org/scan")
lmtad("scan by id", "score", "org/scan", f"{scanned}/../../data.csv", "--out", "scan-by-id.parquet")
lmtad("public scan", "push", scanned, "org/public-scan", "--public", "--publish-user-ids")
lmtad("broken", "push", routes, "org/broken")
lmtad("dropped", "push", routes, "org/dropped")
lmtad("broken training", *train, "--out", "kept", "--push-to", "org/broken")
lmtad("bad id", *train, "--out", "never", "--push-to", "a/b/c")
lmtad("absent", "score", "org/absent", "trips.csv")
lmtad("score", "score", "org/routes", "some.csv", "--out", "by-id.parquet")
lmtad("calibrate", "calibrate", "org/routes", "trips.csv")

detect = pipeline("trajectory-anomaly", model=days)
attempt("method", detect.push_to_hub, "days")
outcomes["pr_revision"] = detect.push_to_hub("org/proposed", create_pr=True).pr_revision
attempt("no namespace", detect.push_to_hub, "existing-public")
attempt("bad token", detect.push_to_hub, "org/denied", token="hf_wrong")
json.dump(outcomes, open("outcomes.json", "w"), default=str)
"""

IMPORTING = """
import pickle, sys
import hf_lmtad
from transformers import pipeline

def load(**options):
    return pipeline("trajectory-anomaly", model="org/routes", **options)

scores = {
    "main": load().score("some.csv"),
    "branch": load(revision="days").score("visits.csv"),
    "commit": load(revision=sys.argv[1]).score("visits.csv"),
}
load().save_pretrained("saved-again")
assert not any(name.startswith("transformers_modules") for name in sys.modules)
pickle.dump(scores, open("imported.pickle", "wb"))
"""

TRUSTING = """
import pickle, sys
from transformers import pipeline

assert "hf_lmtad" not in sys.modules
scores = {
    "main": pipeline(model="org/routes", trust_remote_code=True).score("some.csv"),
    "branch": pipeline(model="org/routes", revision="days", trust_remote_code=True).score("visits.csv"),
}
pickle.dump(scores, open("trusted.pickle", "wb"))
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def pushed(tmp_path_factory, city, town, route_model, routine_model, paper_routine_model, scanned_routes):
    folder = tmp_path_factory.mktemp("hub")
    city.to_csv(folder / "trips.csv", index=False)
    city[:3000].to_csv(folder / "some.csv", index=False)
    town[:1500].to_csv(folder / "visits.csv", index=False)
    with Hub() as hub:

        def run(script, *arguments):
            environment = hub.environment(tmp_path_factory.mktemp("home"))
            command = [sys.executable, "-c", script, *map(str, arguments)]
            subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=600)

        hub.repositories |= {name: Repository(private=False) for name in ("org/existing-public", "me/existing-public")}
        hub.repositories["org/existing-private"] = Repository(private=True)
        before = contents(route_model)
        run(PUSHING, route_model, routine_model, paper_routine_model, scanned_routes / "model")
        outcomes = json.loads((folder / "outcomes.json").read_text())
        yield SimpleNamespace(folder=folder, hub=hub, run=run, outcomes=outcomes, before=before)


@pytest.fixture(scope="module")
def expected(pushed, detect_routes, detect_days):
    days = detect_days.score(pushed.folder / "visits.csv")
    return {"main": detect_routes.score(pushed.folder / "some.csv"), "branch": days, "commit": days}


@pytest.mark.parametrize("repo_id", ["org/trained", "me/days"])
def test_a_push_is_one_private_commit_without_a_pickle(pushed, repo_id):
    repository = pushed.hub.repositories[repo_id]
    assert repository.private
    assert pushed.hub.requests.count(f"POST /api/models/{repo_id}/commit/main") == 1
    assert repository.files().keys() == TRAINED_FILES
    assert {name.rpartition(".")[2] for name in TRAINED_FILES} == {"json", "safetensors", "md", "py"}


def test_the_command_uploads_the_local_files_to_the_branch_named(pushed, route_model, routine_model):
    repository = pushed.hub.repositories["org/routes"]
    assert repository.private and len(repository.commits) == 3
    for branch, model in (("main", route_model), ("days", routine_model)):
        for name in TRAINED_FILES - {"tokenizer_config.json"}:
            assert repository.files(branch)[name] == (model / name).read_bytes(), name


def test_the_method_returns_the_commit(pushed):
    assert pushed.outcomes["method"].endswith(f"/me/days/commit/{pushed.hub.repositories['me/days'].branches['main']}")


@pytest.mark.parametrize("attempt", ["new public", "existing public", "thresholds", "no namespace"])
def test_user_ids_stay_out_of_public_repositories(pushed, attempt):
    assert "holds user ids" in pushed.outcomes[attempt]
    assert "org/new-public" not in pushed.hub.repositories
    for repo_id in ("org/existing-public", "me/existing-public"):
        assert pushed.hub.repositories[repo_id] == Repository(private=False)


@pytest.mark.parametrize("attempt", ["not asked", "ids alone asked"])
def test_a_private_upload_refuses_a_public_repository(pushed, attempt):
    assert "org/existing-public is public, and this upload is private" in pushed.outcomes[attempt]
    assert pushed.hub.repositories["org/existing-public"] == Repository(private=False)


def test_pull_requests_are_opened_and_added_to(pushed, route_model, routine_model):
    repository = pushed.hub.repositories["org/proposed"]
    assert repository.branches.keys() == {"main", "refs/pr/1", "refs/pr/2"} and not repository.files()
    assert pushed.outcomes["pr_revision"] == "refs/pr/2"
    assert repository.files("refs/pr/1")["config.json"] == (routine_model / "config.json").read_bytes()
    assert (route_model / "config.json").read_bytes() in [f.get("config.json") for f in repository.commits.values()]


def test_what_may_be_public_is(pushed):
    for repo_id, private in (("org/public-routes", False), ("org/asked", False), ("org/existing-private", True)):
        repository = pushed.hub.repositories[repo_id]
        assert (repository.private, repository.files().keys()) == (private, TRAINED_FILES)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        ("broken", "error: the upload to org/broken failed"),
        ("dropped", "error: the upload to org/dropped failed"),
        ("broken training", "lmtad push kept org/broken"),
        ("bad token", "hf auth login"),
        ("bad id", "such as org/name"),
        ("absent", "error: org/absent is no folder"),
        ("calibrate", "give --out"),
    ],
)
def test_a_failure_is_one_clear_line(pushed, attempt, words):
    assert words in pushed.outcomes[attempt] and "\n" not in pushed.outcomes[attempt]


def test_a_failed_upload_leaves_the_local_model_intact(pushed, route_model):
    assert pushed.hub.repositories["org/broken"].branches == {"main": FIRST_COMMIT}
    assert contents(route_model) == pushed.before
    assert contents(pushed.folder / "kept") == contents(pushed.folder / "trained")
    assert not (pushed.folder / "never").exists()


def test_a_scans_folds_and_register_go_only_into_a_private_upload(pushed, scanned_routes):
    by_id, scanned = map(pd.read_parquet, (pushed.folder / "scan-by-id.parquet", scanned_routes / "scores.parquet"))
    pd.testing.assert_series_equal(by_id["score"], scanned["score"], atol=1e-4)
    public = pushed.hub.repositories["org/public-scan"].files()
    assert public.keys() == TRAINED_FILES and b"scan_checksum" not in public["config.json"]


def test_the_command_scores_by_id(pushed, expected):
    assert pd.read_parquet(pushed.folder / "by-id.parquet")["score"].equals(expected["main"]["score"])


def test_a_clean_process_loads_by_id_and_revision_without_remote_code(pushed, expected):
    pushed.run(IMPORTING, pushed.hub.repositories["org/routes"].branches["days"])
    for name, scores in pickle.loads((pushed.folder / "imported.pickle").read_bytes()).items():
        pd.testing.assert_frame_equal(scores, expected[name], check_exact=True)
    for name, content in contents(pushed.folder / "saved-again").items():
        assert str(pushed.folder.parent).encode() not in content, name


def test_a_clean_process_loads_without_the_import(pushed, expected):
    pushed.run(TRUSTING)
    for name, scores in pickle.loads((pushed.folder / "trusted.pickle").read_bytes()).items():
        pd.testing.assert_frame_equal(scores, expected[name], check_exact=True)
