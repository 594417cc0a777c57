"""Copies of a model that say less about who moved, for a public repository."""

import copy

import numpy as np

from hf_lmtad.checkpoint.storage import seal, summary_of
from hf_lmtad.recipes.personal import known_movers
from hf_lmtad.recipes.route.movers import Movers
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.vocabulary import OURS


def without_scan(detector: Detector) -> Detector:
    """A scan's register would tell anyone who tries ids and places when and from where each mover set out."""
    alone = Detector(copy.deepcopy(detector.engine.model), detector.tokenizer)
    alone.calibration = detector.calibration
    seal(alone, summary_of(detector))
    return alone


def without_movers(detector: Detector) -> Detector:
    """It scores everyone as the original scores a newcomer. Other tokens keep their ids."""
    tokenizer, model = detector.tokenizer, copy.deepcopy(detector.engine.model)
    movers, tokens = known_movers(tokenizer.vocabulary), list(tokenizer.vocabulary.tokens)
    for token in movers:
        tokens[token] = f"{OURS}unused:{token}"
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data[movers] = layer.weight.data[Movers(tokenizer.vocabulary).newcomer].clone()
    ranges = tokenizer.counts["ranges"]
    counts = tokenizer.counts | {"ranges": ranges[~np.isin(ranges[:, 0], movers)]}
    anonymous = Detector(model, tokenizer.of(tokens, tokenizer.init_kwargs["lmtad"], counts))
    anonymous.calibration = detector.calibration
    seal(anonymous, summary_of(detector))
    return anonymous
