"""One model trained on one set of trajectories."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import gather_object, patch_environment
from safetensors.torch import load_file
from transformers import (
    EarlyStoppingCallback,
    GPT2LMHeadModel,
    PrinterCallback,
    Trainer,
    TrainerState,
    TrainingArguments,
    set_seed,
)

from hf_lmtad.checkpoint.cut_short import cut_short_figures, warn_if_cut_short
from hf_lmtad.corpus import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.files import explaining_full_disk
from hf_lmtad.model.network import SIZES, Size, new_model, operations_per_step
from hf_lmtad.model.passes import POINTS
from hf_lmtad.processes import keeping_global_state, processes, using_threads
from hf_lmtad.recipes.base import Recipe
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.batches import Batches, collate
from hf_lmtad.training.callbacks import Deadline, Progress, Restraint
from hf_lmtad.training.loss import Learner, start_from_marginals
from hf_lmtad.training.settings import Settings

EPOCHS = 8
MOST_STEPS_SEEN = 5_000_000  # a few minutes on a laptop
FEWEST_UPDATES = 100
_QUICK_UPDATES = 400  # take a few seconds, so a run this short is not worth cutting
CHECKS = 8  # of the held-out loss in a run, each with a point to resume from
_PATIENCE = 3  # checks without a gain, after which a run ends early
_ONE_THREAD_OPERATIONS = 5e9  # in an update; below it, more threads gain little and stall if the machine is busy
_CORE_FLOPS, _GPU_FLOPS = 4e10, 2e11  # cautious training speeds, for turning minutes into updates


class Start(NamedTuple):
    """A trained model to continue from."""

    model: GPT2LMHeadModel
    tokenizer: TrajectoryTokenizer
    points: int  # that it was trained on


class _Trainer(Trainer):
    """Gives the token embeddings a learning rate of their own."""

    token_boost: float

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer, tokens = super().create_optimizer(*args, **kwargs), self.model.transformer.wte.weight
        (group,) = (own for own in optimizer.param_groups if any(weight is tokens for weight in own["params"]))
        group["params"] = [weight for weight in group["params"] if weight is not tokens]
        optimizer.add_param_group(group | {"params": [tokens], "lr": group["lr"] * self.token_boost})
        return optimizer


@keeping_global_state()
def fit_model(
    tokenizer: TrajectoryTokenizer,
    training: Trajectories,
    validation: Trajectories,
    settings: Settings,
    folder: Path,
    start: Start | None,
) -> tuple[GPT2LMHeadModel, dict[str, Any]]:
    """The model, and figures on the run. A run that was interrupted resumes from `folder`."""
    set_seed(settings.seed)
    recipe, steps = tokenizer.recipe, tokenizer.steps(training)
    model = _grown(start, tokenizer) if start else untrained_model(tokenizer, steps.lengths, settings)
    learner = Learner(model, recipe)

    batch_steps = int(np.clip(len(steps.point) // 128, 256, 2048))
    shape = (model.config.n_positions, batch_steps, processes().num_processes)
    batches, checks = Batches(recipe, training, *shape, settings.seed), Batches(recipe, validation, *shape, None)
    if not start and recipe.ordered_heads():
        start_from_marginals(model, recipe.ordered_heads(), batches.first_lessons())
    operations = 3 * batch_steps * operations_per_step(model.config, recipe.heads()[POINTS])
    suggested = _suggested_updates(settings, batches.per_epoch, batch_steps, _most_steps_seen(recipe))
    threads = 1 if operations < _ONE_THREAD_OPERATIONS else torch.get_num_threads()
    batches.count = _within_time(settings, settings.steps or suggested, operations, threads)

    callbacks = [
        Progress("Training", settings.progress and processes().is_main_process),
        EarlyStoppingCallback(_PATIENCE),
    ]
    if settings.seconds_each:
        callbacks.append(Deadline(settings.seconds_each))
    if start:
        share = len(training.x) / (len(training.x) + start.points)
        callbacks.append(Restraint(learner, _free_tokens(start, tokenizer, steps), share**2))
    size = _size_of(model, recipe)
    if not torch.cuda.is_available():
        model.set_attn_implementation("eager")  # the fused form is slower on short sequences
    # TensorBoard would write into `folder`, which is deleted when the run ends.
    logs = os.environ.get("TENSORBOARD_LOGGING_DIR", f"runs/{folder.name}")
    with (
        using_threads(threads),
        _blaming_trainer_args(settings),
        explaining_full_disk(folder.parent),
        patch_environment(tensorboard_logging_dir=logs),
    ):
        arguments = _arguments(settings, folder, batches.count, size.learning_rate)
        trainer = _Trainer(learner, arguments, collate, batches, checks, callbacks=callbacks)
        trainer.token_boost = size.token_boost
        trainer.remove_callback(PrinterCallback)
        state = _train_or_resume(trainer, folder)
    if not np.isfinite(state.best_metric or 0) or not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError("training diverged; set a lower rate, such as --trainer-arg learning_rate=0.001")
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    figures = {"updates": state.global_step, "updates_per_epoch": batches.per_epoch, "processes": arguments.world_size}
    if settings.minutes and not _stopped_gaining(state):
        figures |= cut_short_figures(state.global_step, min(settings.steps or suggested, suggested))
        warn_if_cut_short(figures)
    return model.eval(), figures | {"validation_loss": state.best_metric and round(state.best_metric, 4)}


def untrained_model(
    tokenizer: TrajectoryTokenizer, lengths: np.ndarray, settings: Settings, **config: Any
) -> GPT2LMHeadModel:
    """For trajectories with these numbers of steps."""
    recipe = tokenizer.recipe
    # Dropout pays only where no field is hidden in its place, and the data is small enough to be seen over and over.
    dropout = 0.1 if recipe.is_plain and EPOCHS * lengths.sum() < _most_steps_seen(recipe) else 0.0
    size = SIZES[settings.size] if settings.size else recipe.size
    return new_model(size, len(tokenizer.vocabulary.tokens), recipe.positions_for(lengths), dropout, **config)


def _size_of(model: GPT2LMHeadModel, recipe: Recipe) -> Size:
    """For its learning rates, also if it is an earlier model that is continued."""
    named = {(size.layers, size.width): size for size in SIZES.values()}
    return named.get((model.config.n_layer, model.config.n_embd), recipe.size)


def _most_steps_seen(recipe: Recipe) -> int:
    return MOST_STEPS_SEEN * (2 if recipe.is_plain else 1)  # a plain step holds one token, and others several


def _suggested_updates(settings: Settings, per_epoch: int, batch_steps: int, most_seen: int) -> int:
    updates = min(EPOCHS * per_epoch, most_seen // batch_steps)
    if settings.models > 1:  # each fold sees two thirds of the data, so three at half length cost what one model does
        updates = min(updates, max(updates // 2, _QUICK_UPDATES))
    return max(FEWEST_UPDATES, updates)


def _within_time(settings: Settings, updates: int, operations: int, threads: int) -> int:
    """From the settings, never the clock, so that a seeded run repeats."""
    if settings.seconds_each:
        flops = _GPU_FLOPS if torch.cuda.is_available() else _CORE_FLOPS * min(threads, 4) ** 0.6
        updates = min(updates, int(settings.seconds_each / (operations / flops + 0.01)))
    return max(updates, 1)


def _stopped_gaining(state: TrainerState) -> bool:
    stopping = state.stateful_callbacks["EarlyStoppingCallback"]
    return stopping["attributes"]["early_stopping_patience_counter"] >= _PATIENCE


def _arguments(settings: Settings, folder: Path, updates: int, learning_rate: float) -> TrainingArguments:
    on_gpu, cpu = torch.cuda.is_available(), torch.cpu.get_capabilities()
    has_bf16 = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if on_gpu
        else cpu.get("avx512_bf16") or cpu.get("amx_bf16")
    )
    between_checks = min(updates, max(25, -(-updates // CHECKS)))
    ours = {
        "output_dir": str(folder),
        "max_steps": updates,
        "per_device_train_batch_size": 1,  # an item is a whole batch
        "per_device_eval_batch_size": 1,
        "train_sampling_strategy": "sequential",
        "remove_unused_columns": False,
    }
    usual = {
        "learning_rate": learning_rate,
        "warmup_steps": 0.05,
        "weight_decay": 0.1,
        "adam_beta2": 0.98,
        "seed": settings.seed,
        "use_cpu": not on_gpu,
        "bf16": bool(has_bf16) and not settings.trainer_args.get("fp16"),
        "eval_strategy": "steps",
        "eval_steps": between_checks,
        "save_steps": between_checks,
        "logging_steps": between_checks,
        "save_total_limit": 2,
        "load_best_model_at_end": True,
        "metric_for_best_model": "loss",
        "restore_callback_states_from_checkpoint": True,
        "prediction_loss_only": True,
        "dataloader_pin_memory": on_gpu,
        "ddp_find_unused_parameters": False,
        "disable_tqdm": True,
        "report_to": "none",
    }
    defaults = {field.name: field.default for field in fields(TrainingArguments)}
    known = (
        defaults.keys() - ours.keys() - {"push_to_hub", "num_train_epochs", "resume_from_checkpoint", "save_only_model"}
    )
    if refused := sorted(settings.trainer_args.keys() - known):
        raise InputError(f"{refused[0]} is not a Trainer argument that can be set here; see docs/hub-and-clusters.md")
    for name, value in settings.trainer_args.items():  # Trainer would take the text "False" for true
        if isinstance(default := (defaults | usual)[name], int | float) and isinstance(value, str):
            wanted = "true or false" if isinstance(default, bool) else "a number"
            raise InputError(f"the Trainer argument {name} must be {wanted}, not {value!r}")
    arguments = TrainingArguments(**(usual | dict(settings.trainer_args) | ours))
    arguments._n_gpu = min(arguments.n_gpu, 1)  # or a lone process would cut its batches up among all the GPUs
    return arguments


@contextmanager
def _blaming_trainer_args(settings: Settings) -> Iterator[None]:
    """Trainer meets a bad value anywhere from its first line to its last, with any kind of error."""
    try:
        yield
    except Exception as error:
        if not settings.trainer_args or isinstance(error, InputError | OSError):
            raise
        given = ", ".join(f"{name}={value}" for name, value in settings.trainer_args.items())
        raise InputError(f"Trainer failed with {given}: {' '.join(str(error).split())[:300]}") from error


def _train_or_resume(trainer: Trainer, folder: Path) -> TrainerState:
    last = _last_complete(folder)
    if len(set(gather_object([last and Path(last).name]))) > 1:
        raise InputError(f"only some processes can resume from {folder.parent}; share it among them, or delete it")
    state = last and TrainerState.load_from_json(f"{last}/trainer_state.json")
    if state and state.stateful_callbacks["TrainerControl"]["args"]["should_training_stop"]:
        # It had ended. If that was early, Trainer would carry on.
        step = (trainer.args.load_best_model_at_end and state.best_global_step) or state.global_step
        trainer.model.load_state_dict(load_file(folder / f"checkpoint-{step}" / "model.safetensors"))
        return state
    trainer.train(resume_from_checkpoint=last)
    return trainer.state


def _last_complete(folder: Path) -> str | None:
    """Trainer writes its state last, so a checkpoint without it was cut short."""
    complete = [
        path.parent for path in folder.glob("checkpoint-*/trainer_state.json") if path.read_text().endswith("}\n")
    ]
    return str(max(complete, key=lambda path: int(path.name.rpartition("-")[2]))) if complete else None


def _grown(start: Start, tokenizer: TrajectoryTokenizer) -> GPT2LMHeadModel:
    """A new token starts as what the model took it for so far: its field's unknown token."""
    model, known = copy.deepcopy(start.model).train(), len(start.tokenizer)
    weight = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.data
    for unknown, token in enumerate(tokenizer.vocabulary.tokens):
        if token.endswith("?"):
            ids = tokenizer.vocabulary.ids_by_value(token[:-1]).values()
            weight[[i for i in ids if i >= known]] = weight[unknown].clone()
    return model


def _free_tokens(start: Start, tokenizer: TrajectoryTokenizer, steps: Steps) -> np.ndarray:
    """New tokens, and the users that the new data is about."""
    free = np.arange(len(tokenizer)) >= len(start.tokenizer)
    if users := tokenizer.vocabulary.columns.get("user"):
        free[np.intersect1d(users.ids[:-1], steps.inputs)] = True
    return free
