"""Trajectories dealt into parts, and the parts to threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.model.network import SIZES

PART_POINTS, _SMALLEST_PART_POINTS = 25_000, 1500
_MOST_PYTHON_WORKERS = 4  # on 16 cores, more than this were slower


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """A core for each part beats all cores on each small matrix."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))


def _forget_threads() -> None:
    """A forked process has none of its parent's threads, and would wait for ever for ours or for OpenMP's."""
    _pool.cache_clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_forget_threads)


def workers_for(model: GPT2LMHeadModel) -> int:
    """Around a tiny model, or one on a GPU, most of the time goes to Python, whose threads wait for each other."""
    is_quick = model.config.n_embd <= SIZES["tiny"].width or model.device.type != "cpu"
    return min(torch.get_num_threads(), _MOST_PYTHON_WORKERS) if is_quick else torch.get_num_threads()


def in_parallel[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item], workers: int) -> Iterator[Answer]:
    """In order, with few answers waiting."""
    threads = torch.get_num_threads()
    if workers == 1 or len(items) == 1:
        yield from map(work, items)
        return
    waiting: deque[Future[Answer]] = deque()
    try:
        for item in items:
            waiting.append(_pool(workers).submit(work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        torch.set_num_threads(threads)  # the workers' setting would otherwise pass to threads started later


def parts_for(workers: int, n_points: np.ndarray, user_id: np.ndarray | None = None) -> list[slice]:
    """Equally many parts for each worker, unless they would be too small to be worth handing out."""
    total = int((n_points + 1).sum())
    count = min(workers * -(-total // (workers * PART_POINTS)), total // _SMALLEST_PART_POINTS)
    return _equal_parts(max(1, count), n_points, user_id)


def parts_of(n_points: np.ndarray, part_points: int, user_id: np.ndarray | None = None) -> list[slice]:
    return _equal_parts(-(-int((n_points + 1).sum()) // part_points), n_points, user_id)


def _equal_parts(count: int, n_points: np.ndarray, user_id: np.ndarray | None) -> list[slice]:
    """Runs of trajectories with about equally many points. With `user_id`, no user is split between two."""
    ends = offsets_of(n_points + 1)
    allowed = np.arange(len(ends))
    if user_id is not None and len(user_id):
        user = pd.factorize(user_id, use_na_sentinel=False)[0]
        last = np.zeros(user.max() + 1, int)
        last[user] = allowed[1:]
        allowed = allowed[np.append(True, np.maximum.accumulate(last[user]) == allowed[1:])]
    bounds = np.unique(allowed[ends[allowed].searchsorted(np.linspace(0, ends[-1], count + 1))]).tolist()
    return [slice(*pair) for pair in pairwise(bounds)] or [slice(0, 0)]
