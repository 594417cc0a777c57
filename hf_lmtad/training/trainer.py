"""A stock Trainer, its arguments, and how a run resumes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from safetensors.torch import load_file
from transformers import (
    Trainer,
    TrainerState,
    TrainingArguments,
)

from hf_lmtad.errors import InputError
from hf_lmtad.training.settings import Settings

CHECKS = 8  # of the held-out loss in a run, each with a point to resume from
PATIENCE = 3  # checks without a gain, after which a run ends early


class TokenRateTrainer(Trainer):
    """Gives the token embeddings a learning rate of their own."""

    token_boost: float

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer, tokens = super().create_optimizer(*args, **kwargs), self.model.transformer.wte.weight
        (group,) = (own for own in optimizer.param_groups if any(weight is tokens for weight in own["params"]))
        group["params"] = [weight for weight in group["params"] if weight is not tokens]
        optimizer.add_param_group(group | {"params": [tokens], "lr": group["lr"] * self.token_boost})
        return optimizer


def stopped_gaining(state: TrainerState) -> bool:
    stopping = state.stateful_callbacks["EarlyStoppingCallback"]
    return stopping["attributes"]["early_stopping_patience_counter"] >= PATIENCE


def training_arguments(settings: Settings, folder: Path, updates: int, learning_rate: float) -> TrainingArguments:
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
def blaming_trainer_args(settings: Settings) -> Iterator[None]:
    """Trainer meets a bad value anywhere from its first line to its last, with any kind of error."""
    try:
        yield
    except Exception as error:
        if not settings.trainer_args or isinstance(error, InputError | OSError):
            raise
        given = ", ".join(f"{name}={value}" for name, value in settings.trainer_args.items())
        raise InputError(f"Trainer failed with {given}: {' '.join(str(error).split())[:300]}") from error


def train_or_resume(trainer: Trainer, folder: Path) -> TrainerState:
    last = _last_complete(folder)
    if len(set(gather_object([last and Path(last).name]))) > 1:
        raise InputError(f"only some processes can resume from {folder.parent}; share it among them, or delete it")
    state = last and TrainerState.load_from_json(f"{last}/trainer_state.json")
    if state and state.stateful_callbacks["TrainerControl"]["args"]["should_training_stop"]:
        # It had ended. If that was early, Trainer would carry on.
        step = (trainer.args.load_best_model_at_end and state.best_global_step) or state.global_step
        trainer.model.load_state_dict(load_file(folder / f"checkpoint-{step}" / "model.safetensors"))
        return state
    with _without_clock_warning():
        trainer.train(resume_from_checkpoint=last)
    return trainer.state


@contextmanager
def _without_clock_warning() -> Iterator[None]:
    """Trainer takes two checkpoints within a second for a fault of the file system. A small model is that quick."""

    def is_of_use(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("mtime may not be reliable")

    logger = logging.getLogger("transformers.trainer_utils")
    logger.addFilter(is_of_use)
    try:
        yield
    finally:
        logger.removeFilter(is_of_use)


def _last_complete(folder: Path) -> str | None:
    """Trainer writes its state last, so a checkpoint without it was cut short."""
    complete = [
        path.parent for path in folder.glob("checkpoint-*/trainer_state.json") if path.read_text().endswith("}\n")
    ]
    return str(max(complete, key=lambda path: int(path.name.rpartition("-")[2]))) if complete else None
