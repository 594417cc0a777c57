"""The quickest matrix product that PyTorch has for a small model."""

import torch
from torch.nn import functional

ROW_BLOCK = 128  # oneDNN compiles a kernel for each shape that it meets, so rows come in multiples of this
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, relu: bool = False) -> torch.Tensor:
    """With a weight of shape (out, in). oneDNN fuses the steps, and is twice as quick as MKL on AMD processors."""
    if _HAS_ONEDNN and rows.is_cpu and not len(rows) % ROW_BLOCK:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "relu" if relu else "none", [], "")
    out = functional.linear(rows, weight, bias)
    return out.relu_() if relu else out
