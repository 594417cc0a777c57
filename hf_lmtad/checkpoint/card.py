"""The model card. It holds aggregates only: no id, position or path."""

from importlib.resources import files
from typing import Any

from jinja2 import StrictUndefined, Template

from hf_lmtad.checkpoint.cut_short import cut_short_notes
from hf_lmtad.recipes.personal import known_movers
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.words import metres, span_of_time


def model_card(detector: Detector, summary: dict[str, Any]) -> str:
    source = files("hf_lmtad.checkpoint").joinpath("card.md.jinja").read_text(encoding="utf-8")
    tokenizer, model = detector.tokenizer, detector.engine.model
    return Template(source, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).render(
        summary,
        warnings=cut_short_notes(summary),
        scheme=tokenizer.scheme,
        config=model.config,
        parameters=model.num_parameters(),
        users=max(len(tokenizer.vocabulary.ids_by_value("user")), len(known_movers(tokenizer.vocabulary))),
        kinds=dict.fromkeys(kind for statistic in detector.recipe.statistics for kind in statistic.finding_kinds),
        calibration=detector.calibration,
        threshold=detector.calibration.score_threshold(),
        metres=metres,
        span_of_time=span_of_time,
    )


def held_out_figures(card: str) -> str:
    """The one section that calibrating changes."""
    return card.partition("## Held-out figures")[2].partition("\n## ")[0]
