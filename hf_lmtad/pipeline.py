"""`pipeline("trajectory-anomaly")`."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch
from datasets import Dataset, IterableDataset
from huggingface_hub import CommitInfo
from transformers import Pipeline

from hf_lmtad.checkpoint.cut_short import warn_if_cut_short
from hf_lmtad.checkpoint.hub import push
from hf_lmtad.checkpoint.loading import load_model_and_tokenizer
from hf_lmtad.checkpoint.storage import FILES, open_detector, summary_of, write_checkpoint
from hf_lmtad.corpus import Cut, Trajectories, from_records, iter_trajectories, load_corpus
from hf_lmtad.corpus.records import in_runs
from hf_lmtad.errors import InputError
from hf_lmtad.files import staged_folder
from hf_lmtad.fleet import movers_table, survey, with_disruption_ids, with_event_ids
from hf_lmtad.monitor.monitor import Monitor
from hf_lmtad.review import findings_table, read_reviewed
from hf_lmtad.scoring.calibration import Kinds, checked_rate
from hf_lmtad.scoring.corpora import score_corpus, score_parts
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.episodes.listing import summarise_episodes
from hf_lmtad.scoring.results import Results, to_frame

logger = logging.getLogger(__name__)

_LIST_BATCH = 4096


class TrajectoryAnomalyPipeline(Pipeline):
    """Scores trajectories. `alert_rate`, `kinds` and `finished` can be set here or in each call.

    detect = pipeline("trajectory-anomaly", model="my-model")
    detect({"lat": [...], "lon": [...], "time": [...]})
    detect.score("today.csv")
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, stock_forward: bool = False, **kwargs: Any) -> None:
        if not torch.cuda.is_available():
            kwargs.setdefault("device", "cpu")  # a model this small is slower on a laptop's other accelerators
        super().__init__(*args, **kwargs)
        self.detector = open_detector(self.model, self.tokenizer, stock_forward)
        warn_if_cut_short(summary_of(self.detector))
        if self.detector.calibration.is_demo:
            logger.warning(
                "This is the demo model of a simulated town. For your data, train one: lmtad train DATA --out MODEL"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """As its checkpoint's bytes, which are all that it is and hold no path of this machine."""
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(self.detector, folder)
            files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
        options = {"task": self.task, "device": str(self.device), "batch_size": self._batch_size}
        options["stock_forward"] = self.detector.engine.is_stock
        return _from_files, (type(self), files, options | self._forward_params)

    @property
    def cut(self) -> Cut:
        """How the training data was read and cut."""
        return self.tokenizer.cut

    @property
    def recipe(self) -> str:
        return self.tokenizer.scheme.recipe

    @property
    def alert_rate(self) -> float:
        return self.chosen_rate or self.detector.calibration.alert_rate

    @property
    def chosen_rate(self) -> float | None:
        """The alert rate given to `pipeline`, which overrides the checkpoint's rule."""
        return self._forward_params.get("alert_rate")

    @property
    def threshold(self) -> float | None:
        """The score above which a finished trajectory is flagged; with the paper recipe, that of an unknown user."""
        return self.detector_for().calibration.score_threshold(self.chosen_rate)

    def detector_for(self, kinds: Kinds = None) -> Detector:
        """Narrowed to these kinds, or else to those given to `pipeline`."""
        return self.detector.only(self._options({"kinds": kinds})["kinds"])

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **options: Any) -> Any:
        """A dict gives a dict, a list a list, and a generator or a `KeyDataset` a generator.

        A path or a table goes to `score`. `batch_size` is how many trajectories are taken at once.
        """
        size = self._batch_size if batch_size is None else batch_size
        if size is not None and not (isinstance(size, int) and size > 0):
            raise InputError(f"batch_size must be a whole number above 0, not {size!r}")
        if isinstance(inputs, Mapping):
            return self.postprocess(self._forward(self.preprocess([inputs]), **self._options(options)))[0]
        if isinstance(inputs, list | tuple):
            return list(self._each(inputs, size or _LIST_BATCH, self._options(options)))
        if isinstance(inputs, Iterator | IterableDataset | torch.utils.data.IterableDataset):
            # By default one at a time, so that a slow source gets each answer at once.
            return self._each(inputs, size or 1, self._options(options))
        if isinstance(inputs, torch.utils.data.Dataset) and isinstance(inputs, Sized):
            return self._each((inputs[i] for i in range(len(inputs))), size or _LIST_BATCH, self._options(options))
        return self.score(inputs, **options)

    def _each(self, records: Iterable[Any], size: int, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        remaining = iter(records)
        while batch := list(islice(remaining, size)):
            for points in in_runs(batch, self.cut):
                yield from self.postprocess(self._forward(points, **options))

    def _options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(given.keys() - {"alert_rate", "kinds", "finished"}):
            raise InputError(f"unknown option {unknown[0]!r}; a call takes alert_rate, kinds and finished")
        usual = {"alert_rate": None, "kinds": None, "finished": True}
        return usual | self._forward_params | self._sanitize_parameters(**given)[1]

    def _sanitize_parameters(
        self, alert_rate: float | None = None, kinds: Kinds = None, finished: bool | None = None, **_: Any
    ) -> tuple[dict[str, Any], ...]:
        given = {
            "alert_rate": None if alert_rate is None else checked_rate(alert_rate),
            "kinds": kinds,
            "finished": finished,
        }
        return {}, {name: value for name, value in given.items() if value is not None}, {}

    def preprocess(self, records: list[Mapping[str, Any]]) -> Trajectories:
        return from_records(records, self.cut)

    def _forward(
        self, points: Trajectories, alert_rate: float | None, kinds: Kinds, finished: bool
    ) -> Iterator[Results]:
        return score_parts(self.detector.only(kinds), points, alert_rate, finished)

    def postprocess(self, parts: Iterable[Results]) -> list[dict[str, Any]]:
        return [result for part in parts for result in part.to_dicts()]

    def score(
        self,
        data: Any,
        *,
        alert_rate: float | None = None,
        kinds: Kinds = None,
        finished: bool | None = None,
        **load_options: Any,
    ) -> pd.DataFrame:
        """A row for each trajectory of a file, frame or corpus, which is read and cut as the training data was.

        With `kinds`, such as ["long_stop", "silence"], the score and the alert rate cover those alone.
        """
        options = self._options({"alert_rate": alert_rate, "kinds": kinds, "finished": finished})
        detector = self.detector.only(options.pop("kinds"))
        corpus = load_corpus(data, like=self.cut, **load_options)
        tables = score_corpus(detector, corpus, progress=True, **options)
        return to_frame(pa.concat_tables(tables))

    def findings(
        self,
        data: Any,
        *,
        reviewed: Any = None,
        alert_rate: float | None = None,
        kinds: Kinds = None,
        finished: bool | None = None,
        **load_options: Any,
    ) -> pd.DataFrame:
        """A row for each odd stretch. `reviewed` is such a table with verdicts filled in, or its file or files."""
        earlier, corpus = read_reviewed(reviewed), load_corpus(data, like=self.cut, **load_options)
        scores, events = self.scores_and_events(corpus, alert_rate=alert_rate, kinds=kinds, finished=finished)
        return with_event_ids(findings_table(scores, corpus, earlier), events)

    def events(self, data: Any, **load_options: Any) -> pd.DataFrame:
        """A row for each encounter or disruption among routes, the strongest first."""
        return self.scores_and_events(load_corpus(data, like=self.cut, **load_options))[1]

    def scores_and_events(
        self, corpus: Dataset, *, progress: bool = True, **options: Any
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What `score` and `events` give, from one pass. The options are alert_rate, kinds and finished."""
        options = self._options(options)
        scores, events = survey(corpus, self.detector.only(options.pop("kinds")), progress=progress, **options)
        return with_disruption_ids(to_frame(scores), events), events

    def movers(self, scores: pd.DataFrame, events: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each mover in the table that `score` returns, the most unusual first.

        With the table that `events` returns, a trip that was caught in a disruption does not count against its mover.
        """
        return movers_table(scores if events is None else with_disruption_ids(scores, events), self.cut)

    def explain(self, data: Any, **load_options: Any) -> pd.DataFrame:
        """A row for each predicted token: what was seen, what the model expected, and the surprisal."""
        if isinstance(data, Mapping):
            parts: Iterable[Trajectories] = [self.preprocess([data])]
        else:
            corpus: Dataset = load_corpus(data, like=self.cut, **load_options)
            parts = iter_trajectories(corpus)
        return pd.concat(map(self.detector.explain, parts), ignore_index=True)

    def episodes(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Who changed, from when to when, and how: from the table that `score` returns."""
        return summarise_episodes(scores)

    def monitor(self, kinds: Kinds = None, **options: Any) -> Monitor:
        """Score live points. The options are alert_rate, max_late, max_live, max_points and idle."""
        options.setdefault("alert_rate", self.chosen_rate)
        return Monitor(self.detector_for(kinds), **options)

    def save_pretrained(self, save_directory: str | os.PathLike[str], overwrite: bool = False) -> None:
        with staged_folder(save_directory, overwrite, FILES) as draft:
            write_checkpoint(self.detector, draft)

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        """Upload in one commit, privately. The options are private, publish_user_ids, token, revision, create_pr,
        commit_message and commit_description.
        """
        return push(self.detector, repo_id, **options)


def _from_files(kind: type[Pipeline], files: Mapping[str, bytes], options: Mapping[str, Any]) -> Pipeline:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return kind(*load_model_and_tokenizer(folder), **options)
