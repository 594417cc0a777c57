"""One model trained on one set of trajectories."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import patch_environment
from transformers import (
    EarlyStoppingCallback,
    GPT2LMHeadModel,
    PrinterCallback,
    set_seed,
)

from hf_lmtad.checkpoint.cut_short import cut_short_figures
from hf_lmtad.corpus import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.files import explaining_full_disk
from hf_lmtad.model.network import SIZES, Size, new_model, operations_per_step
from hf_lmtad.model.passes import POINTS
from hf_lmtad.processes import keeping_global_state, processes, using_threads
from hf_lmtad.recipes.base import Recipe
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.batches import Batches, collate
from hf_lmtad.training.callbacks import Deadline, Progress, Restraint
from hf_lmtad.training.continuing import Start, free_tokens, grown_model
from hf_lmtad.training.loss import Learner, start_from_marginals
from hf_lmtad.training.planning import EPOCHS, most_steps_seen, suggested_updates, threads_for, within_time
from hf_lmtad.training.settings import Settings
from hf_lmtad.training.trainer import (
    PATIENCE,
    TokenRateTrainer,
    blaming_trainer_args,
    stopped_gaining,
    train_or_resume,
    training_arguments,
)


class Fitted(NamedTuple):
    model: GPT2LMHeadModel
    figures: dict[str, Any]  # on the run, for the checkpoint's summary


@keeping_global_state()
def fit_model(
    tokenizer: TrajectoryTokenizer,
    training: Trajectories,
    validation: Trajectories,
    settings: Settings,
    folder: Path,
    start: Start | None,
) -> Fitted:
    """A run that was interrupted resumes from `folder`."""
    set_seed(settings.seed)
    recipe, steps = tokenizer.recipe, tokenizer.steps(training)
    model = grown_model(start, tokenizer) if start else untrained_model(tokenizer, steps.lengths, settings)
    learner = Learner(model, recipe)

    batch_steps = int(np.clip(len(steps.point) // 128, 256, 2048))
    shape = (model.config.n_positions, batch_steps, processes().num_processes)
    batches, checks = Batches(recipe, training, *shape, settings.seed), Batches(recipe, validation, *shape, None)
    if not start and recipe.ordered_heads():
        start_from_marginals(model, recipe.ordered_heads(), batches.first_lessons())
    operations = 3 * batch_steps * operations_per_step(model.config, recipe.heads()[POINTS])
    suggested = suggested_updates(settings, batches.per_epoch, batch_steps, most_steps_seen(recipe))
    threads = threads_for(settings, operations)
    batches.count = within_time(settings, settings.steps or suggested, operations, threads)

    callbacks = [
        Progress("Training", settings.progress and processes().is_main_process),
        EarlyStoppingCallback(PATIENCE),
    ]
    if settings.seconds_each:  # models that train side by side may share a core, so each has all of the time
        callbacks.append(Deadline(settings.seconds_each * (settings.models if settings.is_side_by_side else 1)))
    if start:
        share = len(training.x) / (len(training.x) + start.points)
        callbacks.append(Restraint(learner, free_tokens(start, tokenizer, steps), share**2))
    size = _size_of(model, recipe)
    if not torch.cuda.is_available():
        model.set_attn_implementation("eager")  # the fused form is slower on short sequences
    # TensorBoard would write into `folder`, which is deleted when the run ends.
    logs = os.environ.get("TENSORBOARD_LOGGING_DIR", f"runs/{folder.name}")
    with (
        using_threads(threads),
        blaming_trainer_args(settings),
        explaining_full_disk(folder.parent),
        patch_environment(tensorboard_logging_dir=logs),
    ):
        arguments = training_arguments(settings, folder, batches.count, size.learning_rate)
        trainer = TokenRateTrainer(learner, arguments, collate, batches, checks, callbacks=callbacks)
        trainer.token_boost = size.token_boost
        trainer.remove_callback(PrinterCallback)
        state = train_or_resume(trainer, folder)
    if not np.isfinite(state.best_metric or 0) or not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError("training diverged; set a lower rate, such as --trainer-arg learning_rate=0.001")
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    figures = {"updates": state.global_step, "updates_per_epoch": batches.per_epoch, "processes": arguments.world_size}
    if settings.minutes and not stopped_gaining(state):
        figures |= cut_short_figures(state.global_step, min(settings.steps or suggested, suggested))
    return Fitted(model.eval(), figures | {"validation_loss": state.best_metric and round(state.best_metric, 4)})


def untrained_model(
    tokenizer: TrajectoryTokenizer, lengths: np.ndarray, settings: Settings, **config: Any
) -> GPT2LMHeadModel:
    """For trajectories with these numbers of steps."""
    recipe = tokenizer.recipe
    # Dropout pays only where no field is hidden in its place, and the data is small enough to be seen over and over.
    dropout = 0.1 if recipe.is_plain and EPOCHS * lengths.sum() < most_steps_seen(recipe) else 0.0
    size = SIZES[settings.size] if settings.size else recipe.size
    return new_model(size, len(tokenizer.vocabulary.tokens), recipe.positions_for(lengths), dropout, **config)


def _size_of(model: GPT2LMHeadModel, recipe: Recipe) -> Size:
    """For its learning rates, also if it is an earlier model that is continued."""
    named = {(size.layers, size.width): size for size in SIZES.values()}
    return named.get((model.config.n_layer, model.config.n_embd), recipe.size)
