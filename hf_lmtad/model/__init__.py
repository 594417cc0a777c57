"""Steps -> surprisal, with a stock GPT-2: padded for training and GPUs, ragged and cached for scoring on a CPU."""
