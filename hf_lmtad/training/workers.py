"""Several jobs at once, in processes of their own, since Trainer keeps its state in globals."""

import gc
import logging
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool

import psutil
from joblib import Parallel, delayed

logger = logging.getLogger(__name__)

_IDLE_S = 1  # after which a worker ends, and gives its memory back


def all_at_once[Answer](jobs: Sequence[Callable[[], Answer]]) -> list[Answer]:
    """The first job is done in this process. Unlike `multiprocessing`, joblib does not run the user's script again."""
    parallel = Parallel(
        len(jobs) - 1,
        backend="loky",
        return_as="generator",
        max_nbytes=None,  # or the user's data would be copied to a shared folder
        idle_worker_timeout=_IDLE_S,
        initializer=_start_worker,
        initargs=(os.getpid(),),
    )
    others = parallel(delayed(job)() for job in jobs[1:])
    try:
        first = jobs[0]()
    except BaseException as error:
        others.throw(error)  # which stops the workers
        raise
    try:
        return [first, *others]
    except BrokenProcessPool:  # as when the system runs out of memory; a job resumes from where it was
        logger.warning("A training process was killed, so the rest goes on in this one")
        return [first, *(job() for job in jobs[1:])]


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # as the command does, while torch loads
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """The worker of a killed run must not go on writing where the next run resumes."""
    try:
        psutil.Process(parent).wait()
    finally:
        os._exit(1)
