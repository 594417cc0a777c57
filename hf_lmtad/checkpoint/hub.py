"""Uploading. A model of people's movements is personal data, so it is private unless asked otherwise."""

import tempfile
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import httpx, validate_repo_id

from hf_lmtad.checkpoint.storage import write_checkpoint
from hf_lmtad.errors import InputError
from hf_lmtad.scoring.detector import Detector


def push(
    detector: Detector,
    repo_id: str,
    *,
    private: bool = True,
    publish_user_ids: bool = False,
    token: str | None = None,
    revision: str | None = None,
    commit_message: str = "Upload a trajectory anomaly model",
) -> str:
    """Upload in one commit, and return its address. `private` applies to a new repository; others stay as they are."""
    require_repo_id(repo_id)
    api, must_be_private = HfApi(token=token), _names_users(detector) and not publish_user_ids
    try:
        if must_be_private and private is False and not api.repo_exists(repo_id):
            raise _refusal(repo_id)
        repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        if must_be_private and not api.model_info(repo_id).private:
            raise _refusal(repo_id)
        if revision:
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(detector, folder)
            # Not upload_folder, which is free to split its files among several commits.
            files = [CommitOperationAdd(path.name, path) for path in sorted(Path(folder).iterdir())]
            return api.create_commit(repo_id, files, commit_message=commit_message, revision=revision).commit_url
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, httpx.HTTPError) as error:
        raise InputError(f"the upload to {repo_id} failed: {' '.join(_cause(error).split())[:300]}") from None


def require_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise InputError(f"{repo_id!r} is not the id of a Hub repository, such as org/name") from None


def _names_users(detector: Detector) -> bool:
    """In the vocabulary, in the paper's thresholds, or as a feature that is the column of user ids."""
    tokenizer = detector.tokenizer
    ids = {"user", dict(tokenizer.cut.columns).get("user_id"), dict(tokenizer.cut.columns).get("trajectory_id")}
    named = any(len(column.ids) > 1 for name, column in tokenizer.vocabulary.columns.items() if name in ids)
    return named or bool(detector.calibration.user_thresholds)


def _cause(error: Exception) -> str:
    if not isinstance(error, HfHubHTTPError):
        return str(error)
    status = error.response.status_code
    advice = "; run `hf auth login` with a token that may write there" if status in (401, 403) else ""
    return f"{error.server_message or error.response.reason_phrase} (HTTP {status}){advice}"


def _refusal(repo_id: str) -> InputError:
    return InputError(
        f"{repo_id} would be public, and this model holds user ids; keep it private or pass --publish-user-ids"
    )
