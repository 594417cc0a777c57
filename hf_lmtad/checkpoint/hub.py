"""Uploading. A model of people's movements is personal data, so it is private unless asked otherwise."""

import tempfile

from httpx2 import TransportError
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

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
    api = HfApi(token=token)
    try:
        if _names_users(detector) and not publish_user_ids and not private and not api.repo_exists(repo_id):
            raise _refusal(repo_id)
        repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        if _names_users(detector) and not publish_user_ids and not api.model_info(repo_id).private:
            raise _refusal(repo_id)
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(detector, folder)
            return str(
                api.upload_folder(repo_id=repo_id, folder_path=folder, revision=revision, commit_message=commit_message)
            )
    except (HfHubHTTPError, HFValidationError, TransportError) as error:
        raise InputError(f"the upload to {repo_id} failed: {' '.join(str(error).split())[:300]}") from None


def _names_users(detector: Detector) -> bool:
    """In the vocabulary, in the paper's thresholds, or as a feature that is the column of user ids."""
    tokenizer = detector.tokenizer
    ids = {"user", dict(tokenizer.cut.columns).get("user_id"), dict(tokenizer.cut.columns).get("trajectory_id")}
    named = any(len(column.ids) > 1 for name, column in tokenizer.vocabulary.columns.items() if name in ids)
    return named or bool(detector.calibration.user_thresholds)


def _refusal(repo_id: str) -> InputError:
    return InputError(
        f"{repo_id} would be public, and this model holds user ids; keep it private or pass --publish-user-ids"
    )
