"""Runs a trained model over steps, for batches and for live trajectories alike."""

import numpy as np
import torch
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.model.cache import Cache
from hf_lmtad.model.ragged_forward import RaggedForward, covers
from hf_lmtad.model.readouts import Readout
from hf_lmtad.model.stock_forward import StockForward
from hf_lmtad.model.windows import Window, windows_of


class Engine:
    """By the quick ragged pass where that covers the model and its device, and by the stock one otherwise."""

    def __init__(self, model: GPT2LMHeadModel, stock_forward: bool = False) -> None:
        self.model = model.eval()
        self.is_stock = stock_forward or not covers(model)
        self._forward = StockForward(model) if self.is_stock else RaggedForward(model)

    @torch.inference_mode()
    def run(self, inputs: np.ndarray, offsets: np.ndarray, window: Window, readout: Readout) -> None:
        """Whole sequences of (steps, fields) ids."""
        windows = windows_of(offsets, *window)
        for batch in self._forward.batches(windows.lengths):
            starts, lengths, repeated = (values[batch] for values in windows)
            position = ordinals(lengths)
            steps = starts.repeat(lengths) + position
            new = np.flatnonzero(position >= repeated.repeat(lengths))
            readout.read(self._forward.whole(inputs[steps], lengths), new, steps[new])

    def new_cache(self) -> Cache:
        return self._forward.new_cache()

    @torch.inference_mode()
    def extend(self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, cache: Cache) -> torch.Tensor:
        """The hidden states of steps that are linked into the cache. Rows of padding may follow them."""
        return self._forward.extend(inputs, position, slots, cache)
