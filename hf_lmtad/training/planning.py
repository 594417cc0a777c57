"""How long a model trains, on how many threads, and whether beside others."""

from dataclasses import replace

import numpy as np
import psutil
import torch

from hf_lmtad.processes import processes
from hf_lmtad.recipes.base import Recipe
from hf_lmtad.training.settings import Settings

EPOCHS = 8
MOST_STEPS_SEEN = 5_000_000  # a few minutes on a laptop
FEWEST_UPDATES = 100
_QUICK_UPDATES = 400  # take a few seconds, so a run this short is not worth cutting
_QUICK_POINTS = 25_000  # are learnt in about the time that another process takes to start
_QUICK_MINUTES = 0.5
_WORKER_BYTES = 1e9  # mostly torch and transformers themselves
_ONE_THREAD_OPERATIONS = 5e9  # in an update; below it, more threads gain little and stall if the machine is busy
_CORE_FLOPS, _GPU_FLOPS = 4e10, 2e11  # cautious training speeds, for turning minutes into updates


def shared_among(settings: Settings, models: int, points_each: int) -> Settings:
    """Models that are too small to use several cores each train side by side, if they take long enough to gain."""
    is_quick = (
        points_each < _QUICK_POINTS
        or (settings.steps or np.inf) <= _QUICK_UPDATES
        or (settings.minutes or np.inf) <= _QUICK_MINUTES
    )
    is_small = settings.size in (None, "tiny", "small")
    has_spare_cores = torch.get_num_threads() > 1 and processes().num_processes == 1 and not torch.cuda.is_available()
    has_memory = psutil.virtual_memory().available > (models - 1) * _WORKER_BYTES
    if models > 1 and is_small and has_spare_cores and has_memory and not is_quick:
        return replace(settings, models=models, threads_each=max(1, torch.get_num_threads() // models))
    return replace(settings, models=models)


def threads_for(settings: Settings, operations: int) -> int:
    return 1 if operations < _ONE_THREAD_OPERATIONS else settings.threads_each or torch.get_num_threads()


def most_steps_seen(recipe: Recipe) -> int:
    return MOST_STEPS_SEEN * (2 if recipe.is_plain else 1)  # a plain step holds one token, and others several


def suggested_updates(settings: Settings, per_epoch: int, batch_steps: int, most_seen: int) -> int:
    updates = min(EPOCHS * per_epoch, most_seen // batch_steps)
    if settings.models > 1:  # each fold sees two thirds of the data, so three at half length cost what one model does
        updates = min(updates, max(updates // 2, _QUICK_UPDATES))
    return max(FEWEST_UPDATES, updates)


def within_time(settings: Settings, updates: int, operations: int, threads: int) -> int:
    """From the settings, never the clock, so that a seeded run repeats."""
    if settings.seconds_each:
        flops = _GPU_FLOPS if torch.cuda.is_available() else _CORE_FLOPS * min(threads, 4) ** 0.6
        updates = min(updates, int(settings.seconds_each / (operations / flops + 0.01)))
    return max(updates, 1)
