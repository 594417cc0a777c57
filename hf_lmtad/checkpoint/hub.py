"""Uploading. A model of people's movements is personal data, so it is private unless asked otherwise."""

import logging
import tempfile
from pathlib import Path

from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import httpx, validate_repo_id

from hf_lmtad.checkpoint.anonymous import without_movers, without_scan
from hf_lmtad.checkpoint.storage import write_checkpoint
from hf_lmtad.errors import InputError
from hf_lmtad.recipes.personal import fields_with_user_text, known_movers
from hf_lmtad.recipes.route.movers import MOVER
from hf_lmtad.scoring.detector import Detector

logger = logging.getLogger(__name__)


def push(
    detector: Detector,
    repo_id: str,
    *,
    private: bool | None = True,
    publish_user_ids: bool = False,
    token: str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    commit_message: str = "Upload a trajectory anomaly model",
    commit_description: str | None = None,
) -> CommitInfo:
    """Upload in one commit. Only `private=False` allows a public repository; a private one stays private."""
    require_repo_id(repo_id)
    if private is False and detector.scan:
        detector = without_scan(detector)
    left_out = known_movers(detector.tokenizer.vocabulary) if private is False and not publish_user_ids else []
    if left_out:
        detector = without_movers(detector)
    api, refusal = HfApi(token=token), _why_not_public(detector, private, publish_user_ids)
    try:
        if refusal and private is False and not api.repo_exists(repo_id):
            raise InputError(f"{repo_id} would be public, {refusal}")
        repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        if refusal and not api.model_info(repo_id).private:
            raise InputError(f"{repo_id} is public, {refusal}")
        if revision and not revision.startswith("refs/pr/"):
            _ensure_branch(api, repo_id, revision, create_pr)
        if left_out:
            logger.warning(
                "Uploading a copy without the ids and ranges of %s movers, which scores everyone as a newcomer;"
                " --publish-user-ids keeps them",
                f"{len(left_out):,}",
            )
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(detector, folder)
            # Not upload_folder, which is free to split its files among several commits.
            files = [CommitOperationAdd(path.name, path) for path in sorted(Path(folder).iterdir())]
            return api.create_commit(
                repo_id,
                files,
                commit_message=commit_message,
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, httpx.HTTPError) as error:
        raise InputError(f"the upload to {repo_id} failed: {' '.join(_cause(error).split())[:300]}") from None


def require_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise InputError(f"{repo_id!r} is not the id of a Hub repository, such as org/name") from None


def _why_not_public(detector: Detector, private: bool | None, publish_user_ids: bool) -> str | None:
    """Whatever else a model stores about one mover must be keyed by that mover's token, which is found here."""
    held = fields_with_user_text(detector.tokenizer.vocabulary)
    if detector.calibration.user_thresholds:
        held.append("thresholds")
    if private is not False:  # --public alone would leave the movers out
        held = [name for name in held if name != MOVER or not known_movers(detector.tokenizer.vocabulary)]
    if held and not publish_user_ids:
        return (
            f"and this model holds user ids, or text that may be one ({', '.join(held)});"
            " keep it private or pass --public --publish-user-ids"
        )
    if private is not False:
        return "and this upload is private; choose a private repository or pass --public (private=False)"
    return None


def _ensure_branch(api: HfApi, repo_id: str, branch: str, create_pr: bool) -> None:
    try:
        api.create_branch(repo_id, branch=branch, exist_ok=True)
    except HfHubHTTPError as error:
        if not (create_pr and error.response.status_code == 403):  # a pull request needs no right to write
            raise


def _cause(error: Exception) -> str:
    if not isinstance(error, HfHubHTTPError):
        return str(error)
    status = error.response.status_code
    advice = "; run `hf auth login` with a token that may write there" if status in (401, 403) else ""
    return f"{error.server_message or error.response.reason_phrase} (HTTP {status}){advice}"
