"""This process's place among those that accelerate launched, without changing it for the program that called us."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from accelerate.state import AcceleratorState, GradientState, PartialState


def processes() -> PartialState:
    was_unset = not PartialState._shared_state
    # Without `cpu`, processes on a machine with no GPU would each run alone.
    state = PartialState(cpu=not torch.cuda.is_available())
    if was_unset and state.num_processes == 1:
        # All instances share one dict, so our choice of device would be that of the caller's next Accelerator.
        state.__dict__ = dict(state.__dict__)
        PartialState._reset_state()
    return state


@contextmanager
def keeping_global_state() -> Iterator[None]:
    """Trainer seeds every random generator and sets accelerate's precision, for the whole process. This undoes both."""
    shared = [kind._shared_state for kind in (PartialState, AcceleratorState, GradientState)]
    before = [dict(state) for state in shared]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    GradientState._reset_state()  # Trainer resets only the other two
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count()), device_type="cuda"):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for state, saved in zip(shared, before, strict=True):
            state.clear()
            state.update(saved)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
