"""Steps -> surprisal, with a stock GPT-2: by transformers' own pass, or a quicker one for scoring on a CPU."""
