"""This process's place among those that accelerate launched."""

import torch
from accelerate import PartialState


def processes() -> PartialState:
    # Without `cpu`, processes on a machine with no GPU would each run alone.
    return PartialState(cpu=not torch.cuda.is_available())
